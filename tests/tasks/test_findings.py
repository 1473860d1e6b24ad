from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

from filmgate.registry.thresholds import OutputThresholds, Thresholds
from filmgate.tasks.findings import ClassCounts, share_interval, share_sentence


@pytest.mark.parametrize("right", [0, 93, 95])
def test_without_groups_the_interval_is_the_exact_binomial_one(right):
    interval = share_interval(np.arange(95) < right, np.ones(95), np.arange(95))
    assert interval == pytest.approx(tuple(binomtest(right, 95).proportion_ci()))


def test_the_sentence():
    sentence = share_sentence(np.arange(95) < 93, np.ones(95), np.arange(95), "clip", "right")
    assert sentence == "93 of 95 clips right (92% to 100%)"


@pytest.mark.parametrize(("groups", "share"), [(6, 0.7), (6, 0.95), (40, 0.8)])
def test_the_interval_holds_where_the_clips_of_a_group_are_alike(groups, share):
    rng = np.random.default_rng(0)
    group_of = np.arange(groups).repeat(16)
    held = 0
    for _ in range(300):
        right = rng.random(len(group_of)) < rng.beta(share, 1 - share, groups)[group_of]
        low, high = share_interval(right, np.ones(len(right)), group_of)
        held += low <= share <= high
    assert held >= 0.93 * 300


def test_classes_never_found_and_a_precision_that_was_not_kept():
    counts = ClassCounts(["walk", "fall", "fly"], np.array([9, 3, 0]), np.array([8, 2, 0]), np.array([8, 0, 0]))
    assert counts.findings() == ["Never found: fall."]

    def findings(asked, reached):
        thresholds = Thresholds(outputs={"labels": OutputThresholds(thresholds=[], precision_reached=reached)})
        model = SimpleNamespace(card=SimpleNamespace(tags=SimpleNamespace(precision=asked)), thresholds=thresholds)
        return counts.precision_findings(model, "labels")

    assert findings(None, True) == findings(0.8, True) == []
    assert findings(0.9, True) == ["tags.precision is 0.9, but the test videos got 8 of 10 tags right."]
    assert findings(0.8, False)[0].startswith("tags.precision of 0.8 cannot be reached")
