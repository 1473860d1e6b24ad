from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from filmgate.base.errors import InputError
from filmgate.components.train.engines import start_engine
from filmgate.components.train.trainer import Trainer
from filmgate.hardware.cluster import Cluster
from tests.kit import FRAMES, Project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("loop")).with_data(FRAMES)
    return project.set(model={"clusters": 16, "frames": 4})


@pytest.fixture
def trainer(project, tmp_path):
    def make(folder="run", model=None, **train):
        job = project.job(train=train, model=model or {}).model_copy(update={"folder": str(tmp_path / folder)})
        return Trainer(job, start_engine(job.config, Cluster()))

    return make


def changed(trainer, change):
    """Passes each batch, with its step, through `change`."""
    make = trainer.make_batch
    trainer.make_batch = lambda step: change(step, make(step))
    return trainer


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(trainer, capsys):
    def fail(step, batch):
        if step == 11:
            raise KeyboardInterrupt
        return batch

    settings = {"epochs": 3, "mixup": 0.4, "ema": 0.9, "clip_norm": 1, "checkpoint_seconds": 0}
    unbroken = trainer("unbroken", **settings).fit()
    with pytest.raises(KeyboardInterrupt):
        changed(trainer(**settings), fail).fit()
    resumed = trainer(**settings).fit()
    assert "resuming from step 11" in capsys.readouterr().err
    np.testing.assert_equal(resumed.best, unbroken.best)
    assert [(each.loss, each.validation) for each in resumed.position.history] == [
        (each.loss, each.validation) for each in unbroken.position.history
    ]


def test_a_nan_loss_stops_training_and_says_when(trainer):
    def poison(step, batch):
        return batch | {"frames": batch["frames"] * np.nan} if step == 4 else batch

    mlp = {"type": "mlp", "clusters": None, "frames": None}
    with pytest.raises(InputError, match="at step 5: the loss is NaN"):
        changed(trainer(model=mlp), poison).fit()


def test_early_stopping_keeps_the_best_epoch(trainer):
    made = trainer(epochs=20, patience=2, learning_rate=0.02, schedule={"decay": "constant", "warmup_steps": 0})
    good_steps = 3 * made.plan.epoch_steps

    def mislabel(step, batch):
        return batch if step < good_steps else batch | {"labels": np.roll(batch["labels"], 1, axis=0)}

    loop = changed(made, mislabel).fit()
    gaps = [epoch.validation["gap"] for epoch in loop.position.history]
    assert len(gaps) == loop.position.best_epoch + 2 < 20
    assert made.validator(loop.best)["gap"] == max(gaps) > gaps[-1]


@pytest.mark.parametrize("mode", ["xla", "eager"])
def test_every_mode_takes_the_same_steps(trainer, mode):
    settings = {"model": {"dropout": 0}, "epochs": 1, "optimizer": "sgd", "steps_per_epoch": 3}
    expected, found = trainer("graph", **settings).fit(), trainer(**settings, mode=mode).fit()
    assert found.position.step == 3
    for ours, theirs in zip(found.best, expected.best, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)


def test_clipping_bounds_the_step(trainer):
    made = trainer(epochs=None, steps=1, optimizer="sgd", learning_rate=1, clip_norm=0.01)
    before = [weight.numpy() for weight in made.model.trainable_weights]
    made.fit()
    moved = [(weight.numpy() - old).ravel() for weight, old in zip(made.model.trainable_weights, before, strict=True)]
    assert np.linalg.norm(np.concatenate(moved)) == pytest.approx(0.01, rel=1e-3)


def test_the_moving_average_is_what_is_kept(trainer):
    settings = {"epochs": None, "schedule": {"decay": "constant", "warmup_steps": 0}}
    one, two = (trainer(f"{steps}", steps=steps, **settings).fit().best[-1] for steps in (1, 2))
    assert trainer(steps=2, ema=0.75, **settings).fit().best[-1] == pytest.approx(0.75 * one + 0.25 * two, abs=1e-6)


def test_bfloat16_keeps_weights_and_outputs_in_float32(trainer):
    made = trainer(precision="bfloat16", epochs=3, learning_rate=0.02)
    assert made.model.hidden[0].dense.compute_dtype == "bfloat16"
    assert made.model({"frames": made.make_batch(0)["frames"]})["labels"].dtype == "float32"
    loop = made.fit()
    assert {str(weight.dtype) for weight in loop.best} == {"float32"}
    assert loop.position.history[-1].loss < 0.9 * loop.position.history[0].loss


def test_what_it_shows(trainer, capsys):
    made = trainer(histograms=True, profile_steps=[2, 3], max_files=2, dummy_feed=True)
    loop = made.fit()
    log = capsys.readouterr().err
    assert f"dbof with {made.model.count_params():,} parameters; 2 epochs of 5 steps" in log
    assert "videos/s" in log
    assert "waiting for data" in log
    assert "\x1b" not in log

    board = EventAccumulator(made.job.path("tensorboard")).Reload()
    curve = [(event.step, event.value) for event in board.Scalars("validate/gap")]
    assert curve == [(epoch.step, pytest.approx(epoch.validation["gap"])) for epoch in loop.position.history]
    assert len(board.Scalars("train/loss")) == 10
    assert len(board.Tags()["histograms"]) == 2 * len(made.model.trainable_weights)
    assert list(Path(made.job.path("tensorboard")).glob("*/plugins/profile/*/*.xplane.pb"))
    np.testing.assert_equal(loop.best, trainer("quiet", max_files=2, dummy_feed=True).fit().best)
