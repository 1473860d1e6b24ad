"""Which defaults a project gets, and how well those for video files do."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.clips import EncodedClips
from filmgate.components.train.defaults import choose_architecture
from filmgate.config import LATEST_DEFAULTS, ModelConfig
from filmgate.data.layout import Feature, Layout
from filmgate.registry import Registry
from tests.kit import FRAME, VIDEO

CLIPS = Layout("frame", (Feature("image-0123abcd", 768, False),))


@pytest.mark.parametrize(
    ("settings", "layout", "videos", "expected"),
    [
        ({}, CLIPS, 300, "logistic"),
        ({}, CLIPS, 30_000, "mlp"),
        ({"hidden": 64}, CLIPS, 300, "mlp"),
        ({"clusters": 64}, CLIPS, 300, "dbof"),
        ({}, FRAME, 300, "dbof"),
    ],
)
def test_the_type_suits_the_data_and_the_settings_that_are_given(settings, layout, videos, expected):
    assert choose_architecture(ModelConfig(**settings), layout, videos, LATEST_DEFAULTS).type == expected


@pytest.mark.parametrize(
    ("length", "generation", "expected"), [(10, 2, "attention"), (230, 2, "dbof"), (10, 1, "dbof")]
)
def test_many_short_clips_get_attention_from_the_second_generation_on(length, generation, expected):
    assert choose_architecture(ModelConfig(), FRAME, 20_000, generation, length).type == expected


def test_the_first_generation_stays_as_it_was_released():
    assert choose_architecture(ModelConfig(), VIDEO, 20_000, 1).stated() == {
        "type": "mlp",
        "input_dropout": 0.3,
        "hidden": [512],
        "activation": "silu",
        "batch_norm": False,
        "layer_norm": True,
        "norm_momentum": 0.9,
    }


@pytest.mark.slow
def test_a_project_keeps_the_generation_that_it_began_with(project):
    assert project.with_data().snapshot().defaults == LATEST_DEFAULTS
    project.run(defaults=1)
    assert (project.snapshot().defaults, project.snapshot().unchanged) == (1, True)
    opted_in = project.snapshot(defaults=2)
    assert (opted_in.defaults, opted_in.unchanged) == (2, False)
    Path(project.registry, "defaults.json").unlink()
    assert Registry(project.registry).defaults() == 1


@pytest.mark.slow
def test_a_few_hundred_clips_do_as_well_as_a_tuned_logistic_regression(tmp_path):
    clips = EncodedClips(width=384, test_sources=100)
    accuracy, training = clips.fit(tmp_path)
    assert training.main.best_epoch == len(training.main.history)

    (x, y), (test_x, test_y) = (clips.means(split) for split in ("train", "test"))
    scaler = StandardScaler().fit(x)
    probes = (LogisticRegression(C=c, max_iter=500).fit(scaler.transform(x), y) for c in np.logspace(-3, 1, 5))
    assert accuracy >= max(probe.score(scaler.transform(test_x), test_y) for probe in probes) - 0.02 > 0.4
