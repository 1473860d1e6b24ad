import numpy as np
import pytest
import tensorflow as tf

from filmgate.base.errors import InputError
from filmgate.components.train.optimizer import Objective, Schedule
from filmgate.config.defaults import Plan, choose_architecture, make_plan
from filmgate.config.model import Architecture, ModelConfig
from filmgate.config.train import ScheduleConfig, TrainConfig
from filmgate.models import VideoModel
from tests.kit import FRAME, VIDEO


def rates(steps, scale=1, decay="cosine", **settings):
    plan = Plan(
        batch_size=8,
        epoch_steps=20,
        steps=110,
        warmup_steps=10,
        learning_rate=1,
        rate_scale=scale,
        decay=decay,
        weight_decay=0,
        ema=0,
    )
    return [float(Schedule(ScheduleConfig(decay=decay, **settings), plan)(step)) for step in steps]


def test_schedules():
    assert rates([0, 5, 10, 60, 110]) == pytest.approx([0, 0.5, 1, 0.5, 0], abs=1e-6)
    assert rates([20, 60], decay="exponential", decay_rate=0.5) == pytest.approx([0.5, 0.125])
    assert rates([29, 30, 50], decay="piecewise", boundaries=[30, 50], decay_rate=0.1) == pytest.approx([1, 0.1, 0.01])
    assert rates([0, 5], decay="constant", warmup_from=0.2) == pytest.approx([0.2, 0.6])


def test_more_scaling_multiplies_the_batch_and_warms_the_rate_up():
    architecture = Architecture(type="mlp")
    split, more = (
        make_plan(TrainConfig(batch_size=64, scaling=how), architecture, 9000, 4) for how in ("split", "more")
    )
    assert (split.batch_size, split.rate_scale, more.batch_size, more.rate_scale) == (64, 1, 256, 4)
    assert rates([0, 5, 10, 99], scale=4, decay="constant") == pytest.approx([1, 1.75, 4, 4])


def test_defaults_follow_the_size_and_the_kind_of_the_data():
    small, large = (choose_architecture(ModelConfig(), VIDEO, videos) for videos in (20_000, 3_900_000))
    assert small.type == "mlp"
    assert small.hidden < large.hidden
    assert small.input_dropout > large.input_dropout
    plans = [make_plan(TrainConfig(), small, videos, 1) for videos in (20_000, 3_900_000)]
    assert plans[0].weight_decay > plans[1].weight_decay
    assert plans[0].batch_size < plans[1].batch_size
    assert (
        choose_architecture(ModelConfig(dropout=0), FRAME, 100).model_dump().items()
        >= {"type": "dbof", "dropout": 0}.items()
    )


def test_a_batch_shrinks_to_fit_the_data():
    assert make_plan(TrainConfig(batch_size=1024), Architecture(type="mlp"), 91, 2).batch_size == 90


@pytest.mark.parametrize(
    ("settings", "expected"), [({"type": "dbof"}, "pools frames"), ({"frames": 5}, "no effect on mlp")]
)
def test_frame_settings_need_frames(settings, expected):
    with pytest.raises(InputError, match=expected):
        choose_architecture(ModelConfig(**settings), VIDEO, 100)


def test_mixup_smoothing_and_l2():
    model = VideoModel(Architecture(type="logistic", normalize="none"), [1], 2)
    model.heads["labels"].experts.set_weights([np.array([[1.0, -2.0]]), np.zeros(2)])
    batch = {"frames": np.float32([[[4]], [[0]]]), "labels": np.int32([[0], [1]]), "mix": np.float32([0.75, 1])}
    logits, targets = np.array([[3, -6], [0, 0]]), np.array([[0.75, 0.25], [0, 1]]) * 0.8 + 0.1
    expected = (np.logaddexp(0, logits) - targets * logits).sum() / 2

    gradients = []
    for l2 in (0, 0.1):
        with tf.GradientTape() as tape:
            loss = Objective(model, TrainConfig(label_smoothing=0.2, l2=l2))(batch)
        assert float(loss) == pytest.approx(expected, rel=1e-5)
        gradients.append(tape.gradient(loss, model.heads["labels"].experts.kernel).numpy())
    assert (gradients[1] - gradients[0]).ravel() == pytest.approx([0.1, -0.2], abs=1e-6)
