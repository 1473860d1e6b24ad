import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from filmgate.data.video import BUCKETS, bucket_of
from filmgate.tasks.segments.best import BestSegments
from filmgate.tasks.segments.metrics import RatedScores, segment_metrics


def rated(*rows):
    segment, label, score, positive = zip(*rows, strict=True)
    return RatedScores(np.array(segment, np.uint64), np.array(label), np.array(score), np.array(positive, bool))


def random_ratings(count=400, classes=7):
    rng = np.random.default_rng(0)
    segments = rng.integers(0, 2**64, count, np.uint64)
    return RatedScores(segments, rng.integers(0, classes, count), rng.random(count).round(1), rng.random(count) < 0.5)


# Class 0 ranks hit, miss, hit. Class 2 ranks miss, hit. Class 3 has no positive, and class 1 no rating.
BY_HAND = rated((1, 0, 0.9, 1), (2, 0, 0.7, 0), (3, 0, 0.4, 1), (1, 2, 0.8, 0), (4, 2, 0.6, 1), (4, 3, 0.5, 0))


def test_a_case_worked_by_hand():
    each_class = ((1 + 2 / 3) / 2 + 1 / 2) / 2
    expected = {"segment_gap": (1 + 2 / 4 + 3 / 6) / 3, "segment_map": each_class, "segment_map_100k": each_class}
    assert BY_HAND.metrics() == pytest.approx(expected)


def test_a_pair_past_the_cap_is_a_missed_positive_in_the_capped_metric_alone():
    capped = replace(BY_HAND, submitted=BY_HAND.score > 0.45).metrics()
    assert capped == pytest.approx(BY_HAND.metrics() | {"segment_map_100k": (1 / 2 + 1 / 2) / 2})


def test_gap_takes_twenty_rated_classes_of_a_segment_and_the_lower_id_wins_a_tie():
    metrics = rated(*[(7, label, 0.5, label in (0, 20)) for label in range(21)]).metrics()
    assert metrics["segment_gap"] == pytest.approx(1 / 20 / 2)
    assert metrics["segment_map"] == 1


def test_a_score_that_is_not_finite_is_not_a_prediction():
    assert set(rated((1, 0, np.nan, 1), (2, 0, 0.1, 1), (3, 0, np.inf, 0)).metrics().values()) == {0.5}


def test_ties_agree_with_scikit_learn():
    scores = random_ratings()
    each = [average_precision_score(*(x[scores.label == c] for x in (scores.positive, scores.score))) for c in range(7)]
    assert scores.metrics()["segment_map"] == pytest.approx(np.mean(each))
    assert scores.metrics()["segment_gap"] == pytest.approx(average_precision_score(scores.positive, scores.score))


def test_parts_concatenate_and_pickle():
    whole = pickle.loads(pickle.dumps(RatedScores.concatenate([BY_HAND, rated((9, 1, 0.1, 1))])))
    assert len(whole) == 7
    assert whole.metrics()["segment_map"] == pytest.approx((5 / 6 + 1 + 1 / 2) / 3)


def test_no_ratings_score_zero():
    nothing = RatedScores.concatenate([])
    assert set(nothing.metrics().values()) == {0.0}
    for metric in segment_metrics(nothing, nothing.segment).metrics.values():
        assert metric.value == metric.resample(np.ones((1, BUCKETS), np.float32))[0] == 0


def test_a_replicate_equals_the_metrics_of_the_videos_it_draws():
    scores = random_ratings()
    scores = replace(scores, submitted=scores.score > 0.2)
    weights = np.random.default_rng(1).integers(0, 3, (1, BUCKETS))
    rows = np.repeat(np.arange(len(scores)), weights[0, bucket_of(scores.segment)])
    drawn = RatedScores(*(column[rows] for column in vars(scores).values())).metrics()
    for name, metric in segment_metrics(scores, scores.segment).metrics.items():
        assert metric.value == pytest.approx(scores.metrics()[name])
        assert metric.resample(weights.astype(np.float32))[0] == pytest.approx(drawn[name])


@pytest.mark.parametrize("limit", [1, 17, 300, 301])
def test_the_best_windows_are_those_of_a_stable_sort(monkeypatch, limit):
    monkeypatch.setattr("filmgate.tasks.segments.best._BUFFERED_SCORES", 50)
    scores = np.random.default_rng(0).random((300, 4), np.float32).round(2) - np.float32(0.25)
    with BestSegments(4, limit) as best:
        for batch in np.array_split(scores, 11):
            best.add(batch)
        for label, column in enumerate(scores.T):
            expected = np.argsort(-column, kind="stable")[:limit]
            np.testing.assert_array_equal(best.best(label), [expected, column[expected]])
            assert best.cutoffs()[label] == (column[expected[-1]] if limit <= 300 else -np.inf)


def test_windows_keep_their_names_and_need_a_finite_score():
    with BestSegments(1) as best:
        best.add(np.array([[0.1], [np.nan], [np.inf], [0.3]]), np.array([2**63 + 1, 5, 6, 7], np.uint64))
        assert best.best(0)[0].tolist() == [7, 2**63 + 1]
