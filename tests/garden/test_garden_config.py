import json
from contextlib import suppress
from itertools import product

import pytest
import yaml

from filmgate.base.errors import InputError
from filmgate.config import load_config
from filmgate.config.defaults import choose_architecture, make_plan
from filmgate.config.garden import keys
from filmgate.config.garden.experiment import Mode, load_experiment
from filmgate.config.garden.keys import OPTIMIZER, RATE, TRAIN, VALIDATION, WARMUP
from filmgate.data.layout import YT8M_FRAME
from tests.kit import ROOT

FILES = f"{TRAIN}.input_path=/data/train*,{VALIDATION}.input_path=/data/validate*"
FLAT = """
task:
  model:
    {cluster_size: 2048, hidden_size: 2048, add_batch_norm: true, sample_random_frames: true, is_training: true,
     activation: relu6, pooling_method: average, yt8m_agg_classifier_model: MoeModel}
  train_data:
    {segment_labels: false, temporal_stride: 1, num_devices: 1, input_path: /data/train*, num_examples: 3888919}
"""


def experiment(*overrides, files=()):
    return load_experiment(list(map(str, files)), [FILES, *overrides], Mode.TRAIN_AND_EVAL)


def test_the_flat_layout_builds_the_gardens_model():
    from filmgate.models import VideoModel

    architecture = choose_architecture(load_config(FLAT).model, YT8M_FRAME, 3_888_919)
    # The two projections, the gates and the experts with their biases, three batch normalisations, input statistics.
    weights = (1152 + 2048) * 2048 + (11 * 2048 + 5) * 3862 + 4 * (1152 + 2048 + 2048) + 2 * 1152
    assert VideoModel(architecture, YT8M_FRAME.widths, 3862).count_params() == weights
    assert round(weights / 1e6, 1) == 93.6
    assert (architecture.normalize, architecture.activation, architecture.frames) == ("l2", "relu6", 30)


def test_the_recipe_is_that_model_in_todays_layout(capsys):
    recipe = load_experiment([str(ROOT / "recipes" / "garden-dbof.yaml")], [], Mode.TRAIN_AND_EVAL)
    assert capsys.readouterr().err == ""
    assert recipe.config.model == load_config(FLAT).model


def test_the_model_does_not_depend_on_the_amount_of_data():
    model = experiment().config.model
    assert choose_architecture(model, YT8M_FRAME, 100) == choose_architecture(model, YT8M_FRAME, 4_000_000)


def test_what_depends_on_the_size_of_the_loss_is_converted():
    adam = experiment(f"{TRAIN}.num_classes=100,task.gradient_clip_norm=2").config.train
    assert (adam.l2, adam.clip_norm, adam.adam_epsilon, adam.learning_rate) == pytest.approx((1e-3, 200, 1e-5, 2e-4))
    sgd = experiment(f"{TRAIN}.num_classes=100,{OPTIMIZER}.type=sgd,task.gradient_clip_norm=0").config.train
    assert (sgd.learning_rate, sgd.momentum, sgd.clip_norm) == (pytest.approx(2e-6), 0, None)


@pytest.mark.parametrize(
    ("override", "rates"),
    [
        ("", {0: 0, 250: 1e-4, 500: 2e-4, 6195: 1.9e-4}),
        (f"{RATE}.type=constant,{WARMUP}=null", {0: 0.1, 9000: 0.1}),
        (
            f"{RATE}.type=stepwise,{RATE}.stepwise.boundaries=[600, 700],{RATE}.stepwise.values=[1, 0.1, 0.01]",
            {600: 1, 601: 0.1, 700: 0.1, 701: 0.01},
        ),
        (
            f"trainer.train_steps=1500,{RATE}={{type: cosine, cosine: "
            "{initial_learning_rate: 1, decay_steps: 1000, offset: 500}}",
            {500: 1, 1000: 0.5},
        ),
    ],
)
def test_learning_rates(override, rates):
    from filmgate.components.train.optimizer import Schedule

    config = experiment(override).config
    plan = make_plan(config.train, choose_architecture(config.model, YT8M_FRAME, 5000), 5000, 1)
    assert {step: float(Schedule(config.train.schedule, plan)(step)) for step in rates} == pytest.approx(rates)
    assert (plan.weight_decay, plan.ema) == (0, 0)


def test_later_settings_win_across_layouts_and_forms(tmp_path):
    first, second, third = (tmp_path / name for name in ("a.yaml", "b.json", "c.yaml"))
    first.write_text("task:\n  train_data:\n    feature_sizes: !!python/tuple [32, 8]\n  model: {hidden_size: 1}\n")
    second.write_text(json.dumps({"task": {"model": {"backbone": {"dbof": {"hidden_size": 2, "cluster_size": 2}}}}}))
    third.write_text("trainer: {train_steps: 7, max_to_keep: 1}")
    overrides = "task.model.cluster_size=3,train.seed=4", str(third), '{"trainer": {"max_to_keep": 9}}'
    found = experiment(*overrides, files=[first, second])
    assert (found.config.model.hidden, found.config.model.clusters) == ((2,), 3)
    assert (found.config.train.steps, found.config.train.seed, found.max_to_keep) == (7, 4, 9)
    assert found.config.data.records.features == {"rgb": 32, "audio": 8}


def test_no_other_python_tag_is_read():
    with pytest.raises(InputError, match="not valid YAML"):
        load_config("task: !!python/object/apply:os.getcwd []")


def test_input_paths(tmp_path, monkeypatch):
    for name in ("here/a0", "configs/b0"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    (tmp_path / "configs" / "c.yaml").write_text("task: {train_data: {input_path: ['a*, b*', /c*]}}")
    monkeypatch.chdir(tmp_path / "here")
    assert load_config("../configs/c.yaml").data.train == (f"{tmp_path}/here/a*", f"{tmp_path}/configs/b*", "/c*")


def test_one_notice_names_what_has_no_effect(capsys):
    unused = [
        "task.model.is_training=true",
        "task.model.agg_model.num_mixtures=3",
        f"{TRAIN}.num_frames=7",
        f"{TRAIN}.max_frames=100",
        f"{VALIDATION}.global_batch_size=8",
        f"{RATE}.constant.learning_rate=1",
        "runtime.worker_hosts=a",
        "train.patience=2",
    ]
    used = ["task.model.yt8m_agg_classifier_model=LogisticModel", "task.model.iterations=9", "task.top_k=5"]
    document = {key: yaml.safe_load(value) for key, value in (each.split("=") for each in unused[:-1] + used)}
    found = experiment(json.dumps(document), unused[-1])
    notice = capsys.readouterr().err
    assert notice.count("Warning") == 1
    named = [key for line in notice.splitlines() for key in line.strip().partition(":")[0].split(", ")]
    assert [each for each in unused + used if each.partition("=")[0] in named] == unused
    assert (found.config.model.frames, found.validation.top_k, found.config.train.patience) == (9, 5, None)


def test_no_setting_is_dropped_silently(capsys):
    """A value that is not the default changes the experiment, or is named in the notice, or is refused."""
    words = ["max", "tanh", "logistic", "sgd", "constant", "float32", "one_device", "gap", "lower", "context"]
    plain, silent = experiment(), set()
    for (key, (_, default)), value in product(keys.SETTINGS.items(), [True, False, 0.5, 7, *words]):
        with suppress(InputError):
            same = value != default and experiment(json.dumps({key: value})) == plain
            if key not in capsys.readouterr().err and same:
                silent.add(key)
    # True is what the Garden assumes when it is not given.
    assert silent == {f"{side}.feature_from_bytes" for side in (TRAIN, VALIDATION)}


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ("task.model.clustr_size=3", "did you mean task.model.cluster_size"),
        ("task.model.hidden_size=0", "task.model.hidden_size: should be greater than 0"),
        ("trainer.train_steps=true", "not true or false"),
        ("task.model=5", "task.model is a section"),
        ("task.model.pooling_method=attention", "'average', 'max' or 'swap'"),
        ("task.losses.from_logits=true", "not logits"),
        (f"{TRAIN}.segment_labels=true", "training takes video labels"),
        (f"{TRAIN}.num_classes=3,{VALIDATION}.num_classes=4", "must be the same"),
        (f"{TRAIN}.feature_sizes=[1, 2, 3]", "one size for each"),
        (f"{TRAIN}.feature_dtypes=[float32, float32]", "uint8 bytes or a list of float32"),
        (f"{OPTIMIZER}.adam.clipnorm=1", "use task.gradient_clip_norm"),
        (f"{RATE}={{type: stepwise, stepwise: {{boundaries: [1, 2], values: [1, 0.5, 0.1]}}}}", "same factor"),
        ("runtime.mixed_precision_dtype=float16", "'bfloat16', 'float32'"),
        ("runtime.distribution_strategy=multi_worker_mirrored,runtime.worker_hosts='a:1,b:1'", "task_index"),
        (f"{VALIDATION}.input_path=", "validation_data.input_path is required"),
        ("absent.yaml", "no such config file"),
    ],
)
def test_refusals(override, complaint):
    with pytest.raises(InputError, match=complaint):
        experiment(override)


def test_run_judges_on_the_validation_files(capsys):
    overrides = [f"{VALIDATION}.input_path=/data/v*", f"{VALIDATION}.segment_labels=true", "trainer.max_to_keep=2"]
    config = load_config(FLAT + "registry: /models\n", [*overrides, "trainer.train_steps=9", "train.epochs=3"])
    assert (config.data.train, config.data.test, config.registry) == (("/data/train*",), ("/data/v*",), "/models")
    assert (config.gate.metric, config.train.epochs, config.train.steps) == ("segment_gap", 3, None)
    notice = capsys.readouterr().err
    assert all(key in notice for key in ("trainer.max_to_keep", "trainer.train_steps", "temporal_stride"))
    assert load_config(config.model_dump_json()) == config


def test_run_never_judges_on_the_training_files():
    assert load_config(FLAT, [f"{VALIDATION}.input_path=/data/train*"]).data.test == ()
