from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from filmgate.metrics.thresholds import (
    PRIOR_POSITIVES,
    Pairs,
    case_worth,
    fit_calibration,
    fit_sharpness,
    fit_thresholds,
    is_within_reach,
    logits,
)


def pairs(classes, scores, hits):
    classes, hits = np.array(classes), np.array(hits, float)
    return Pairs(classes, np.array(scores), hits, np.ones_like(hits), np.bincount(classes, hits))


def drawn(seed, shifts=(0, 0, 0), count=30_000):
    """Scores that are too sure by a factor of two, and off by a shift for each class."""
    rng = np.random.default_rng(seed)
    classes, truth = rng.integers(len(shifts), size=count), rng.normal(-1, 2, count)
    return pairs(classes, expit(2 * (truth + np.array(shifts)[classes])), rng.random(count) < expit(truth))


def drawn_to(usual, best, positives):
    return usual + (best - usual) * positives / (positives + PRIOR_POSITIVES)


def test_by_hand():
    found = pairs([0] * 5, expit([3, 2, 1, -1, -3]), [1, 0, 1, 1, 0])
    assert logit(fit_thresholds(found)) == pytest.approx([drawn_to(drawn_to(0, -2, 3), -2, 3)])
    shared = drawn_to(logit(0.9), 2.5, 3)
    assert logit(fit_thresholds(found, precision=0.9)) == pytest.approx([drawn_to(shared, 2.5, 3)])
    assert fit_thresholds(pairs([0], [0.9], [0])) is None


def test_a_rare_class_stays_near_the_shared_threshold():
    found = pairs([0] * 200 + [1, 1], expit([2] * 100 + [0] * 100 + [-3, -5]), [1] * 100 + [0] * 100 + [1, 0])
    shared = drawn_to(0, 1, 101)
    assert logit(fit_thresholds(found)) == pytest.approx([drawn_to(shared, 1, 100), drawn_to(shared, -4, 1)])


@pytest.mark.parametrize("level", [0.01, 0.3, 0.999])
def test_one_group_of_ten_clips_with_one_class_moves_the_thresholds_little(level):
    scores = expit(logit(level) + np.linspace(-0.5, 0.5, 10))
    found = replace(pairs([0] * 10, scores, [1] * 10), positives=np.array([10, 0]), worth=case_worth(np.zeros(10)))
    thresholds = fit_thresholds(found)
    assert 0.15 < thresholds[0] <= thresholds[1] <= 0.5


@pytest.mark.parametrize("lucky", [0, 1], ids=["no precise cut", "one lucky tag"])
def test_a_precision_out_of_reach_still_gives_the_most_precise_tags(lucky):
    hits = [lucky] + [0, 1, 1, 1] * 25 + [0, 0, 0, 1] * 25
    found = pairs([0] * 201, np.linspace(0.9, 0.1, 201), hits)
    assert (is_within_reach(found, 0.95), is_within_reach(found, 0.6)) == (False, True)
    tags, right = found.above(fit_thresholds(found, 0.95))
    assert (tags[0], right[0]) == (101, 75 + lucky)


def test_sharpness_undoes_overconfidence_as_far_as_the_videos_show_it():
    rng = np.random.default_rng(0)
    true_logits = rng.normal(0, 2, (4000, 3))
    chances = softmax(np.pad(true_logits, [(0, 0), (0, 1)]), axis=1)
    truth = rng.multinomial(1, chances)[:, :3] > 0
    assert fit_sharpness(3 * true_logits, truth, worth=1) == pytest.approx(1 / 3, abs=0.02)
    assert fit_sharpness(3 * true_logits, truth, worth=1e-6) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("precision", [0.6, 0.9])
def test_each_common_class_keeps_its_precision_on_other_videos(precision):
    shifts = (-1, 0, 1.5)
    tags, right = drawn(1, shifts).above(fit_thresholds(drawn(0, shifts), precision))
    assert right / tags == pytest.approx([precision] * 3, abs=0.03)


def test_calibration_finds_the_slope_and_each_offset():
    slope, offsets = fit_calibration(drawn(0, (-1, 0, 1)))
    assert slope == pytest.approx(0.5, abs=0.02)
    assert offsets == pytest.approx([1, 0, -1], abs=0.08)
    assert np.isfinite(logits(np.array([0, 1]))).all()
