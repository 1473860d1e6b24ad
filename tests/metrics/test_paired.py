import itertools

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.metrics import average_precision_score

from filmgate.data import BUCKETS
from filmgate.metrics import Ranking
from filmgate.metrics.bucketed import FromCounts, Mean
from filmgate.metrics.full_ranking import FullRankingPrecision
from filmgate.metrics.paired import PairedTest
from filmgate.tasks.labels.metrics import label_scores

GROUPS = np.array([0, 0, 1, 2, 2, 2, 3, 4, 4, 5, 5, 5])
LABELS = np.arange(12) % 3
TRUTH = np.eye(3, dtype=bool)[LABELS]


def full_ranking(scores):
    blocks = [(np.where(TRUTH, -1, scores).astype(np.float32), GROUPS)]
    return FullRankingPrecision(LABELS, scores[TRUTH], GROUPS, 3, blocks)


def ratio(totals):
    return totals[:, 0] / totals[:, 1]


def f1(scores):
    counts = np.zeros((BUCKETS, 2))
    tags = scores > 0.5
    np.add.at(counts, GROUPS, np.c_[2 * (tags & TRUTH).sum(axis=1), tags.sum(axis=1) + 1])
    return FromCounts(sparse.csr_array(counts), ratio)


METRICS = {
    "gap": lambda scores: label_scores(Ranking.of(scores, LABELS[:, None]), GROUPS).metrics["gap"],
    "map": lambda scores: label_scores(Ranking.of(scores, LABELS[:, None]), GROUPS).metrics["map"],
    "map_all": full_ranking,
    "f1": f1,
    "error": lambda scores: Mean(1 - scores[TRUTH], GROUPS, higher_is_better=False),
}


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("seed", [0, 2])
def test_a_gain_is_shown_exactly_as_swapping_the_models_on_groups_says(name, seed):
    rng, metric = np.random.default_rng(seed), METRICS[name]
    ours, theirs = (np.float32(0.7 * rng.random((12, 3)) + lift * TRUTH) for lift in (0.3, 0.05))
    gains = []
    for swaps in itertools.product([False, True], repeat=6):
        swapped = np.array(swaps)[GROUPS, None]
        pair = metric(np.where(swapped, theirs, ours)), metric(np.where(swapped, ours, theirs))
        gains.append(PairedTest(*pair, 100, 0).gain)
    p_value = np.mean(np.array(gains) >= gains[0] - 1e-12)
    test = PairedTest(metric(ours), metric(theirs), 100, 0)
    assert test.estimate(p_value).interval[0] > 0
    short = test.estimate(p_value - 1 / 64).interval
    assert short is None or short[0] <= 0


def test_the_pooled_metric_is_that_of_the_mixed_answers():
    rng = np.random.default_rng(0)
    ours, theirs = rng.random((2, 12, 3), np.float32)
    swapped = np.arange(BUCKETS) % 2 == 1
    weights = np.r_[~swapped, swapped][None].astype(np.float32)
    expected = average_precision_score(TRUTH, np.where(swapped[GROUPS, None], theirs, ours))
    assert full_ranking(ours).pooled_with(full_ranking(theirs)).resample(weights) == pytest.approx([expected])


@pytest.mark.parametrize("risk", [0.04, 1e-6])
def test_many_groups_get_the_textbook_bounds(risk):
    ours, theirs = np.random.default_rng(0).normal(size=(2, 200))
    gain = PairedTest(Mean(ours, np.arange(200)), Mean(theirs, np.arange(200)), 2000, 0).estimate(risk)
    margin = stats.sem(ours - theirs) * stats.t.isf(risk, 199)
    assert np.subtract(gain.interval, gain.value) == pytest.approx([-margin, margin], rel=0.1)
