"""Declared inputs and outputs through the whole pipeline, where the targets depend on the video and on its facts."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics

from benchmarks.fields import with_side_fields
from filmgate.base.errors import InputError
from filmgate.config import load_config
from filmgate.inference.export import LoadedExport
from filmgate.registry.stored_model import StoredModel
from filmgate.registry.versions import Registry
from filmgate.sources.records.encode import encode, write_shard
from filmgate.tasks.values.judging import ValuePredictions
from tests.kit import VIDEOS, Project, cli

pytestmark = pytest.mark.slow

INPUTS = {
    "spend": {"type": "numerical", "key": "budget"},
    "region": {"type": "category"},
    "sponsored": {"type": "binary"},
}
OUTPUTS = {"views": {"type": "numerical"}, "hit": {"type": "binary"}, "audience": {"type": "category"}}
TEST = list(with_side_fields(VIDEOS.videos("test", 400), seed=1))
TEST[0] = replace(TEST[0], fields={"region": "never seen", "views": 90.0})


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("fields"))
    write_shard(project.folder / "train.tfrecord", with_side_fields(VIDEOS.videos("train", 1500)))
    write_shard(project.folder / "test.tfrecord", TEST)
    data = {"train": "train.tfrecord", "test": "test.tfrecord"}
    return project.set(data=data, model={"hidden": 64}, train={"epochs": 8, "learning_rate": 0.005})


@pytest.fixture(scope="module")
def outcomes(project):
    """Fields alone, the video alone, and both, each in a registry of its own."""
    gate = {"metric": "views/mae"}
    return (
        project.run(inputs=INPUTS, outputs=OUTPUTS, gate=gate, data={"records": {"kind": "fields"}}, registry="fields"),
        project.run(outputs={"labels": {"type": "labels"}, **OUTPUTS}, registry="other", train={"mixup": 0.2}),
        project.run(inputs=INPUTS, outputs=OUTPUTS, gate=gate | {"min": {"views/mse": 200}}),
    )


def test_the_combined_model_beats_either_alone(project, outcomes):
    fields, video, both = (outcome.verdict.metrics for outcome in outcomes)
    assert [outcome.status for outcome in outcomes] == ["pushed"] * 3
    assert video["gap"] > 0.7
    for name in ("views/r2", "hit/ap", "audience/top_1"):
        assert both[name] > max(fields[name], video[name]) + 0.03
    page = Path(Registry(project.registry).report(outcomes[2].key)).read_text()
    assert "Outputs on each split" in page
    assert f"{both['views/mse']:.4f}" in page


def test_the_export_takes_raw_values_with_gaps_and_unseen_categories(project, outcomes):
    loaded = tf.saved_model.load(StoredModel(outcomes[2].candidate).path("export"))
    served = loaded.signatures["serving_default"](example_bytes=tf.constant(list(map(encode, TEST))))
    known = [at for at, video in enumerate(TEST) if "views" in video.fields]
    error = metrics.mean_squared_error([TEST[at].fields["views"] for at in known], served["views"].numpy()[known])
    assert error == pytest.approx(outcomes[2].verdict.metrics["views/mse"], rel=1e-4)

    gaps = {"spend": [np.nan], "sponsored": [np.nan], "region": [""], "frames": TEST[0].frames[None], "lengths": [1]}
    alone = loaded.signatures["frames"](**{name: tf.constant(value) for name, value in gaps.items()})
    assert float(alone["views"][0]) == pytest.approx(float(served["views"][0]), abs=1e-3)

    output = project.folder / "out.csv"
    assert (
        cli(
            "predict", "--model", project.registry, "--input", project.folder / "test.tfrecord", "--output", output
        ).status
        == 0
    )
    with output.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert set(rows[0]) == {"VideoId", "views", "hit", "audience"}
    assert [float(row["views"]) for row in rows] == pytest.approx(served["views"].numpy(), abs=1e-3)
    assert {row["audience"] for row in rows} == {"small", "middling", "large"}


def test_a_warm_start_keeps_the_champions_transform(project, outcomes):
    shifted = [
        replace(video, fields=video.fields | {"budget": 9000.0})
        for video in with_side_fields(VIDEOS.videos("new", 200))
    ]
    write_shard(project.folder / "new.tfrecord", shifted)
    train = {"warm_start": True, "epochs": 1, "learning_rate": 1e-7}
    outcome = project.run(inputs=INPUTS, outputs=OUTPUTS, data={"train": "new.tfrecord"}, train=train)
    # The config file lists its outputs in alphabetical order, and the first one decides.
    assert outcome.verdict.metric == "audience/top_1"
    candidate = StoredModel(outcome.candidate)
    champion = StoredModel(outcomes[2].candidate)
    assert candidate.card.videos["train"] < 200 < champion.card.videos["train"]
    # Every new video's budget is 9000, and the input is still scaled as the champion's was.
    assert candidate.card.fields.summaries["spend"] == champion.card.fields.summaries["spend"]
    assert outcome.verdict.metrics["views/mse"] == pytest.approx(outcomes[2].verdict.metrics["views/mse"], rel=1e-3)


def test_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth, predicted, probabilities = rng.normal(50, 3, 200), rng.normal(49, 3, 200), rng.dirichlet(np.ones(9), 200)
    assert ValuePredictions("numerical", truth, predicted).metrics() == pytest.approx(
        dict.fromkeys(("loss", "mse"), metrics.mean_squared_error(truth, predicted))
        | {"mae": metrics.mean_absolute_error(truth, predicted), "r2": metrics.r2_score(truth, predicted)}
        | {"error": np.mean(truth - predicted)}
    )
    true, tied = truth > 50, rng.integers(1, 9, 200) / 9
    assert ValuePredictions("binary", true, tied).metrics() == pytest.approx(
        {"loss": metrics.log_loss(true, tied), "accuracy": metrics.accuracy_score(true, tied > 0.5)}
        | {"ap": metrics.average_precision_score(true, tied)}
    )
    ids = rng.integers(9, size=200)
    found = ValuePredictions.of_categories(ids, probabilities).metrics()
    assert [found["top_1"], found["top_5"]] == [metrics.top_k_accuracy_score(ids, probabilities, k=k) for k in (1, 5)]
    assert ValuePredictions.of_categories(np.array([-1]), probabilities[:1, :2]).metrics()["top_5"] == 0


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"outputs": {"y": {"type": "binary", "wieght": 2}}}, "did you mean outputs.y.weight?"),
        ({"outputs": {"y": {"type": "binary", "loss": "mae"}}}, "loss has no effect on binary"),
        ({"outputs": {"y": {"type": "numerical"}}, "gate": {"metric": "y/msee"}}, "Did you mean y/mse?"),
        ({"outputs": {"y": {"type": "binary"}}, "inputs": {"x": {"type": "binary", "key": "Y"}}}, "given the answer"),
        ({"inputs": {"frames": {"type": "binary"}}}, "this name is taken"),
        ({"gate": {"min": {"gap": 70}}}, "gap runs from 0 to 1"),
    ],
)
def test_mistakes_in_declarations(project, settings, expected):
    with pytest.raises(InputError) as refusal:
        load_config(project.config_file(**settings))
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (
            {"budgte": {"type": "numerical"}},
            "No training video has a value for budgte. The fields found are: audience, budget",
        ),
        ({"region": {"type": "numerical"}}, "region: expected a number, not a string"),
        ({"budget": {"type": "binary"}}, "budget: expected 0 or 1"),
    ],
)
def test_fields_that_are_not_as_declared(project, inputs, expected):
    with pytest.raises(InputError) as refusal:
        project.preprocess(inputs=inputs)
    assert expected in str(refusal.value)


def test_a_prediction_of_nan_fails_sound(project, outcomes, monkeypatch):
    outputs = LoadedExport.outputs
    monkeypatch.setattr(LoadedExport, "outputs", lambda *given: (x := outputs(*given)) | {"views": x["views"] * np.nan})
    verdict = project.run(inputs=INPUTS, outputs=OUTPUTS, gate={"seed": 1}).verdict
    assert verdict.reason == "Some of the candidate's scores are NaN or infinite."


def test_predict_refuses_a_table_without_an_input(project, outcomes, tmp_path):
    (tmp_path / "new.csv").write_text("id,budgets,region,sponsored\na,1,north,0")
    answer = cli("predict", "--model", outcomes[0].candidate, "--input", tmp_path, "--output", tmp_path / "out")
    assert (answer.status, "has no column budget. The nearest is budgets" in answer.stderr) == (2, True)
