import numpy as np
import pytest
from scipy.special import expit, logit

from filmgate.metrics.thresholds import PRIOR_POSITIVES, Pairs, fit_calibration, fit_thresholds, logits


def pairs(classes, scores, hits):
    classes, hits = np.array(classes), np.array(hits, float)
    return Pairs(classes, np.array(scores), hits, np.ones_like(hits), np.bincount(classes, hits))


def drawn(seed, shifts=(0, 0, 0), count=30_000):
    """Scores that are too sure by a factor of two, and off by a shift for each class."""
    rng = np.random.default_rng(seed)
    classes, truth = rng.integers(len(shifts), size=count), rng.normal(-1, 2, count)
    return pairs(classes, expit(2 * (truth + np.array(shifts)[classes])), rng.random(count) < expit(truth))


def test_by_hand():
    found = pairs([0] * 5, expit([3, 2, 1, -1, -3]), [1, 0, 1, 1, 0])
    assert logit(fit_thresholds(found)) == pytest.approx([-2])
    assert logit(fit_thresholds(found, precision=0.9)) == pytest.approx([2.5])
    assert fit_thresholds(pairs([0], [0.9], [0])) is None


def test_a_rare_class_stays_near_the_shared_threshold():
    found = pairs([0] * 200 + [1, 1], expit([2] * 100 + [0] * 100 + [-3, -5]), [1] * 100 + [0] * 100 + [1, 0])
    assert logit(fit_thresholds(found)) == pytest.approx([1, 1 + (-4 - 1) / (1 + PRIOR_POSITIVES)])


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
