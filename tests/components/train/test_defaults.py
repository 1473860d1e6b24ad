"""Which defaults a project gets, and how well those for video files do."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.clips import EncodedClips
from filmgate.base.errors import InputError
from filmgate.config import ModelConfig
from filmgate.config.defaults import choose_architecture, training
from filmgate.data.layout import Feature, Layout
from tests.kit import FRAME

CLIPS = Layout("frame", (Feature("image-0123abcd", 768, False),))


@pytest.mark.parametrize(
    ("settings", "layout", "videos", "expected"),
    [
        ({}, CLIPS, 300, "probe"),
        ({"normalize": "l2"}, CLIPS, 300, "logistic"),
        ({}, CLIPS, 30_000, "mlp"),
        ({"hidden": 64}, CLIPS, 300, "mlp"),
        ({"clusters": 64}, CLIPS, 300, "dbof"),
        ({}, FRAME, 300, "dbof"),
    ],
)
def test_the_type_suits_the_data_and_the_settings_that_are_given(settings, layout, videos, expected):
    assert choose_architecture(ModelConfig(**settings), layout, videos).type == expected


@pytest.mark.parametrize(("length", "expected"), [(10, "attention"), (230, "dbof")])
def test_many_short_clips_get_attention(length, expected):
    assert choose_architecture(ModelConfig(), FRAME, 20_000, length).type == expected


@pytest.mark.parametrize(
    ("key", "settings"),
    [
        ("defaults", {"defaults": 2}),
        ("model.loss", {"model": {"loss": {"negative_focus": 1}}}),
        ("train.class_balance", {"train": {"class_balance": 0.5}}),
    ],
)
def test_a_config_with_a_retired_setting_is_told_what_to_do(project, key, settings):
    with pytest.raises(InputError, match=rf"`{key}` is no longer a setting.*Delete that line"):
        project.snapshot(**settings)


@pytest.mark.slow
def test_a_changed_default_that_depends_on_the_data_trains_a_candidate_once(project, monkeypatch):
    first = project.with_data().run()
    assert project.snapshot().unchanged
    by_size = training.by_size

    def with_a_higher_rate(videos, small, large):
        return by_size(videos, 5e-3 if small == 2e-3 else small, large)

    monkeypatch.setattr(training, "by_size", with_a_higher_rate)
    assert not project.snapshot().unchanged
    assert project.run().model != first.model
    assert project.snapshot().unchanged


@pytest.mark.slow
def test_a_few_hundred_clips_come_within_two_points_of_a_tuned_logistic_regression(tmp_path):
    clips = EncodedClips(width=384, test_sources=100)
    accuracy, training = clips.fit(tmp_path)
    assert training.main.best_epoch == len(training.main.history)

    (x, y), (test_x, test_y) = (clips.means(split) for split in ("train", "test"))
    scaler = StandardScaler().fit(x)
    probes = (LogisticRegression(C=c, max_iter=500).fit(scaler.transform(x), y) for c in np.logspace(-3, 1, 5))
    assert accuracy >= max(probe.score(scaler.transform(test_x), test_y) for probe in probes) - 0.02 > 0.4


@pytest.mark.parametrize(
    ("settings", "length", "sampling"),
    [
        ({}, 230, "stride"),
        ({"type": "attention"}, 230, "random"),
        ({}, 40, "random"),
        ({"frames": 200}, 230, "random"),
        ({"sampling": "random"}, 230, "random"),
        ({"type": "nextvlad"}, 230, "run"),
    ],
)
def test_long_videos_are_read_by_stride(settings, length, sampling):
    assert choose_architecture(ModelConfig(**settings), FRAME, 1000, length).sampling == sampling
