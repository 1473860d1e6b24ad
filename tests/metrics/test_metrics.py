import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_curve

from filmgate.metrics import Ranking, top_classes, video_metrics

SCORES = np.array([[0.9, 0.6, 0.3, 0.2, 0.1], [0.5, 0.8, 0.7, 0.05, 0.15], [0.4, 0.35, 0.25, 0.95, 0.02]])
LABELS = np.array([[0, 2], [2, -1], [0, 1]])
TRUTH = np.array([[1, 0, 1, 0, 0], [0, 0, 1, 0, 0], [1, 1, 0, 0, 0]])

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@st.composite
def cases(draw):
    """Scores on few or many levels, so that some cases are mostly ties."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, 25)), draw(st.integers(1, 10))
    levels = draw(st.sampled_from([1, 2, 5, 10**6]))
    scores = (rng.integers(-1, levels, shape) / levels).astype(draw(st.sampled_from(["f2", "f4", "f8"])))
    truth = rng.random(shape) < draw(st.sampled_from([0.1, 0.5, 1.0]))
    truth[0, 0] = True
    return scores, truth, draw(st.integers(1, 12))


def padded(truth):
    return np.where(truth, np.arange(truth.shape[1]), -1)


def reference(scores, truth, k):
    order = np.argsort(-scores, axis=1, kind="stable")
    kept = np.argsort(order, axis=1) < k

    def ap(column):
        mask = kept[:, column]
        found = truth[:, column][mask]
        if not found.any():
            return 0.0
        return average_precision_score(found, scores[:, column][mask]) * found.sum() / truth[:, column].sum()

    perr = [
        np.mean(true[best[: true.sum()]] & (row[best[: true.sum()]] > 0)) if true.any() else 0
        for row, true, best in zip(scores, truth, order, strict=True)
    ]
    return {
        "gap": ap(slice(None)),
        "map": np.mean([ap(column) for column in np.flatnonzero(truth.any(axis=0))]),
        "hit_at_one": truth[np.arange(len(truth)), order[:, 0]].mean(),
        "perr": np.mean(perr),
    }


@pytest.mark.parametrize(
    ("k", "gap", "class_ap", "mean_ap", "garden_map"),
    [(2, 0.3, [1, 0, 0.5], 0.5, 0.3), (20, 0.4968254, [5 / 6, 1 / 3, 1], 0.7222222, 0.4333333)],
)
def test_the_case_worked_with_the_starter_code(k, gap, class_ap, mean_ap, garden_map):
    expected = {"gap": gap, "map": mean_ap, "hit_at_one": 1 / 3, "perr": 1 / 3}
    assert video_metrics(SCORES.tolist(), TRUTH.tolist(), top_k=k) == pytest.approx(expected)
    by_class = Ranking.of(SCORES, LABELS, k).class_ap()
    assert by_class == pytest.approx([*class_ap, np.nan, np.nan], nan_ok=True)
    assert np.nan_to_num(by_class).mean() == pytest.approx(garden_map)


@seeded
@given(cases())
def test_metrics_match_scikit_learn(case):
    assert video_metrics(*case) == pytest.approx(reference(*case), abs=1e-9)


@seeded
@given(cases(), st.integers(1, 9), st.integers(0, 99))
def test_row_order_and_batch_size_change_nothing(case, batch, seed):
    scores, truth, k = case
    rows = np.random.default_rng(seed).permutation(len(scores))
    batches = np.split(rows, range(batch, len(rows), batch))
    ranking = Ranking.concatenate([Ranking.of(scores[at], padded(truth)[at], k) for at in batches])
    assert len(ranking) == len(scores)
    assert ranking.metrics() == pytest.approx(video_metrics(*case), abs=1e-12)


@seeded
@given(cases())
def test_lists_in_any_order_equal_dense_scores(case):
    scores, truth, k = case
    classes = [np.arange(scores.shape[1])[::-1]] * len(scores)
    ranking = Ranking.of_lists(classes, scores[:, ::-1], padded(truth), k)
    assert ranking.metrics() == pytest.approx(video_metrics(*case), abs=1e-12)


@seeded
@given(cases())
def test_a_constant_model_equals_its_repeated_scores(case):
    scores, truth, k = case
    ranking = Ranking.of(scores, padded(truth), k).with_constant(scores[0])
    assert ranking.metrics() == video_metrics(np.tile(scores[0], (len(scores), 1)), truth, k)


def test_short_and_empty_lists_count_missing_classes_as_not_found():
    ranking = Ranking.of_lists([[0], [], [3, 1]], [[0.9], [], [0.95, 0.35]], LABELS)
    expected = {"gap": (1 / 2 + 2 / 3) / 5, "map": (1 / 2 + 1 + 0) / 3, "hit_at_one": 1 / 3, "perr": 1 / 3}
    assert ranking.metrics() == pytest.approx(expected)


def test_top_classes_prefers_the_lower_id_across_many_blocks():
    scores = np.random.default_rng(0).integers(0, 300, (200, 3862)).astype(np.float32)
    classes, best = top_classes(scores, 20)
    np.testing.assert_array_equal(classes, np.argsort(-scores, axis=1, kind="stable")[:, :20])
    np.testing.assert_array_equal(best, np.take_along_axis(scores, classes, axis=1))


def test_the_curve_lies_on_scikit_learns():
    precision, recall = Ranking.of(SCORES, LABELS).precision_recall()
    expected = precision_recall_curve(TRUTH.ravel(), SCORES.ravel())
    assert len(recall) == 5
    assert set(zip(precision, recall, strict=True)) <= set(zip(*expected[:2], strict=True))
    assert Ranking.of(SCORES, LABELS).precision_recall(points=2)[1].tolist() == [0.2, 1.0]


def test_a_perfect_ranking_of_many_videos_scores_exactly_one():
    truth = np.tile([True, True, False], (200_000, 1))
    scores = truth + np.random.default_rng(0).random(truth.shape, np.float32) / 2
    assert set(video_metrics(scores, truth).values()) == {1.0}


@pytest.mark.parametrize("videos", [0, 3])
def test_no_labels_score_zero(videos):
    ranking = Ranking.of(SCORES[:videos], np.empty((videos, 0), int))
    assert set(ranking.metrics().values()) == {0.0}
    assert np.isnan(ranking.class_ap()).all()
    assert not len(ranking.precision_recall()[0])


def test_the_stream_takes_a_score_that_is_not_finite_as_no_prediction():
    ranking = Ranking.of(np.array([[np.nan, 0.2, np.inf]]), np.array([[0, 1]]))
    assert ranking.classes.tolist() == [[1, -1, -1]]
    assert ranking.metrics()["gap"] == 0.5


def test_a_ranking_survives_pickling():
    ranking = Ranking.of(SCORES, LABELS)
    assert pickle.loads(pickle.dumps(ranking)).metrics() == ranking.metrics()


@pytest.mark.parametrize(
    ("scores", "labels", "k", "message"),
    [
        (SCORES, TRUTH[:2], 20, r"got \(3, 5\) and \(2, 5\)"),
        (SCORES[0], TRUTH[0], 20, "shape"),
        (SCORES[:0], TRUTH[:0], 20, "non-empty"),
        (np.where(SCORES == 0.7, np.nan, SCORES), TRUTH, 20, r"finite, got nan at \[1, 2\]"),
        (TRUTH, SCORES, 20, "0 or 1"),
        (SCORES, TRUTH, 0, "top_k"),
    ],
)
def test_bad_arguments_are_explained(scores, labels, k, message):
    with pytest.raises(ValueError, match=message):
        video_metrics(scores, labels, k)


def test_the_stream_refuses_labels_that_do_not_fit():
    with pytest.raises(ValueError, match="below 5, got 7"):
        Ranking.of(SCORES, LABELS + 5)
    with pytest.raises(ValueError, match="3 videos, but labels for 2"):
        Ranking.of(SCORES, LABELS[:2])
