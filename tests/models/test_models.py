"""Every model type, through training, storing and export."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from filmgate.components.evaluate.stage import evaluate
from filmgate.data.fields import VideoBatch
from filmgate.inference.export import LoadedExport
from filmgate.registry.stored_model import WEIGHTS, StoredModel
from tests.kit import FRAMES, Project

pytestmark = pytest.mark.slow

MODELS = {
    "logistic": {"hidden": None},
    "moe": {"hidden": None, "output_gate": True},
    "mlp": {"hidden": [32, 32], "hidden_gate": True},
    "dbof": {"clusters": 32, "frames": 8, "pooling": "max", "cluster_gate": True, "cluster_gate_bottleneck": 8},
    "netvlad": {"clusters": 4, "frames": 25},
    "nextvlad": {"clusters": 4, "frames": 25, "groups": 4},
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("models")).with_data(FRAMES, videos=200)


@pytest.mark.parametrize("kind", MODELS)
def test_it_learns_and_is_served_as_trained(project, kind):
    settings = {"model": {"type": kind, **MODELS[kind]}, "train": {"epochs": 10, "learning_rate": 0.02}}
    snapshot, dataset, training = project.train(**settings)
    evaluation = evaluate(snapshot, dataset, training)
    assert evaluation.verdict.passed
    assert evaluation.verdict.metrics["gap"] > 0.75

    stored = StoredModel(snapshot.folder("models", evaluation.model))
    served, reloaded = LoadedExport(stored), keras.models.load_model(stored.path(WEIGHTS))
    rng = np.random.default_rng(0)
    padded, lengths = rng.integers(0, 256, (3, 400, 40), np.uint8), np.array([400, 7, 1])
    together = served.outputs(VideoBatch(padded, lengths))["scores"]
    for frames, length, scores in zip(padded, lengths, together, strict=True):
        alone = reloaded({"frames": frames[None, :length]})
        assert scores == pytest.approx(np.asarray(reloaded.predictions(alone)["scores"])[0], abs=1e-5)
    assert np.array_equal(served.outputs(VideoBatch(padded, lengths))["scores"], together)
    assert not np.allclose(
        served.outputs(VideoBatch(padded[:1], np.array([300])))["scores"], together[:1], rtol=1e-6, atol=0
    )


def test_a_lookup_model_is_exported_in_its_sparse_form(project, capsys):
    lookup = {"dictionary": 24, "threshold": 0.3, "penalty": 0.2, "min_weights": 5000}
    snapshot, dataset, training = project.train(
        model={"type": "mlp", "hidden": 512, "lookup": lookup}, train={"epochs": 6}
    )
    evaluation = evaluate(snapshot, dataset, training)
    density = training.main.history[training.main.best_epoch - 1].validation["density"]
    assert f"density {density:.1%}" in capsys.readouterr().err
    assert evaluation.verdict.passed
    assert evaluation.verdict.metrics["gap"] > 0.7

    shapes = dict(tf.train.list_variables(snapshot.folder("models", evaluation.model, "export/variables/variables")))
    assert [24, 512] not in shapes.values()
    assert density < 0.5
    assert sum(map(np.prod, shapes.values())) < 24 * (40 + 512) + 2 * density * 24 * (512 + 10) + 1000
