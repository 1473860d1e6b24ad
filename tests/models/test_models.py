"""Every model type, through training, storing and export."""

import keras
import numpy as np
import pytest

from components.evaluate.stage import evaluate
from filmgate.serving import Served
from filmgate.stored_model import WEIGHTS, StoredModel
from tests.kit import FRAMES, Project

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
    served, reloaded = Served(stored), keras.models.load_model(stored.path(WEIGHTS))
    rng = np.random.default_rng(0)
    padded, lengths = rng.integers(0, 256, (3, 400, 40), np.uint8), np.array([400, 7, 1])
    together = served.scores(padded, lengths)
    for frames, length, scores in zip(padded, lengths, together, strict=True):
        alone = reloaded({"frames": frames[None, :length]})
        assert scores == pytest.approx(np.asarray(reloaded.head.scores(alone))[0], abs=1e-5)
    assert np.array_equal(served.scores(padded, lengths), together)
    assert not np.allclose(served.scores(padded[:1], np.array([300])), together[:1], rtol=1e-6, atol=0)
