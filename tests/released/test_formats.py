"""Whatever the first release stored opens whole. make.py made it."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import filmgate
from filmgate.components.evaluate.stage import evaluate
from filmgate.components.preprocess.stage import preprocess
from filmgate.components.push.stage import push
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.components.train.stage import make_job, train
from filmgate.config import load_config
from filmgate.data.fields import VideoBatch
from filmgate.inference.export import LoadedExport
from filmgate.models import load_model
from filmgate.models.scorer import KerasScorer
from filmgate.registry.stored_model import StoredModel
from filmgate.registry.versions import Registry
from filmgate.tasks.segments.judging import segment_scores
from tests.inference.serving import served
from tests.kit import ROOT, cli, trained_weights, work_here

pytestmark = pytest.mark.slow

MODELS = ["logistic", "moe", "mlp-lookup", "dbof-max", "dbof-swap", "dbof-fine-tuned", "netvlad", "nextvlad-lookup"]
RUNS = [("records", "weak"), ("records", "strong"), ("records", "rejected"), ("table", "config"), ("games", "config")]


def snapshot_of(folder, name, *overrides):
    return take_snapshot(load_config(str(folder / f"{name}.yaml"), overrides), str(folder / "work"))


@pytest.mark.parametrize("name", [*MODELS, "values", "events"])
def test_a_model_predicts_what_it_did(released, name):
    folder = released / "models" / name
    inputs, stored = dict(np.load(folder / "inputs.npz")), StoredModel(str(folder))
    clips = VideoBatch(inputs["frames"], inputs["lengths"], {key: inputs[key] for key in stored.card.fields.inputs})
    trained = KerasScorer(*(load_model(str(path)) for path in sorted(folder.glob("*.keras"))))
    for scorer in (LoadedExport(stored), trained):
        expected, found = np.load(folder / "frames.npz"), scorer.outputs(clips)
        assert found.keys() == set(expected)
        for key in expected:
            np.testing.assert_allclose(found[key], expected[key], rtol=1e-6, atol=1e-6)
        if (folder / "segments.npz").exists():
            scores = segment_scores(scorer, clips, inputs["segments"])
            np.testing.assert_allclose(scores, np.load(folder / "segments.npz")["scores"], rtol=1e-6, atol=1e-6)


def words(path):
    """A CSV's text, and its numbers."""
    with path.open(newline="") as file:
        found = [word for row in csv.reader(file) for word in " ".join(row).split()]
    return [x for x in found if not x[0].isdigit()], [float(x) for x in found if x[0].isdigit()]


@pytest.mark.parametrize(("project", "source"), [("records", "test"), ("table", "videos.csv")])
def test_predict_writes_what_it_did(released, project, source):
    folder = released / project
    cli("predict", "--model", folder / "work/registry", "--input", folder / source, "--output", released / "out.csv")
    text, numbers = words(folder / "predictions.txt")
    assert words(released / "out.csv") == (text, pytest.approx(numbers, rel=1e-6, abs=1e-6))


@pytest.mark.parametrize(("project", "source"), [("records", "test"), ("table", "videos.csv"), ("games", "league")])
def test_a_model_with_no_thresholds_tags_and_embeds(released, project, source):
    model, videos = filmgate.load(released / project / "work/registry"), released / project / source
    assert 0.5 in model.thresholds
    assert len(model.tag(videos)) == len(model.embed(videos)) == len(model.scores(videos)) > 0
    assert all(tag["name"] in model.classes for video in model.tag(videos, top_k=2) for tag in video["tags"])
    with served(released / project / "work/registry") as server:
        assert server.get("/model").json()["classes"] == model.classes


@pytest.mark.parametrize(("project", "config"), RUNS)
def test_a_run_is_unchanged(released, project, config):
    assert snapshot_of(released / project, config).unchanged


@pytest.mark.parametrize(("project", "config"), [RUNS[0], *RUNS[3:]])
def test_another_gate_setting_repeats_no_other_work(released, project, config, capsys):
    snapshot = snapshot_of(released / project, config, "gate.seed=1")
    dataset = preprocess(snapshot)
    training = train(snapshot, dataset, lambda *_: pytest.fail("it trained again"))
    outcome = push(snapshot, evaluate(snapshot, dataset, training))
    assert "packing" not in capsys.readouterr().err
    assert (outcome.status, outcome.model) == ("rejected", Registry(snapshot.registry).version(1).model)
    assert [check.rule for check in outcome.verdict.checks if check.rule == "sound" and check.rejects] == []


def test_a_checkpoint_resumes(released, capsys):
    snapshot = snapshot_of(released / "records", "half")
    train(snapshot, dataset := preprocess(snapshot), work_here)
    assert "resuming from step 11" in capsys.readouterr().err
    unbroken = np.load(released / "records" / "unbroken.npz").values()
    for found, expected in zip(trained_weights(make_job(snapshot, dataset)), unbroken, strict=True):
        # A bias before a batch norm has no gradient. Adam moves it by rounding errors, which differ between CPUs.
        np.testing.assert_allclose(found, expected, atol=1e-3 if np.abs(expected).max() < 1e-3 else 1e-5)


def test_a_registry_rolls_back_and_promotes_wherever_it_is(released, tmp_path):
    registry = Registry(str(shutil.move(released / "records/work/registry", tmp_path)))
    assert cli("registry", "rollback", "--registry", registry.location, "--json").json["version"] == 3
    assert registry.champion().model == registry.version(1).model
    first, third = (Path(registry.location, f"serving/{number}/saved_model.pb").read_bytes() for number in (1, 3))
    assert first == third
    assert cli("registry", "promote", "--registry", registry.location, "--reason", "x", "--json").json["version"] == 4


def test_a_compiled_pipeline_runs_with_the_import_names_that_the_image_keeps(released):
    folder, script = released / "records", Path(__file__).with_name("run_pipeline.py")
    command = [sys.executable, "-P", script, folder / "weak.yaml", folder / "work"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "deploy" / "compat")}
    assert subprocess.check_output(command, env=environment, text=True).split() == ["changed", "rejected"]
