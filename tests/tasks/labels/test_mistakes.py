import numpy as np

from filmgate.metrics.ranking import Ranking
from filmgate.tasks.labels.mistakes import Mistakes, changed_most, false_tags
from filmgate.tasks.labels.suspects import out_of_fold_mistakes
from filmgate.tasks.labels.tagging import BestClasses

SCORES = np.array([[0.9, 0.2, 0.1], [0.1, 0.95, 0.3], [0.4, 0.6, 0.1], [0.2, 0.1, 0.7]], np.float32)
MISTAKES = Mistakes(Ranking.of(SCORES, np.array([[0], [0], [0], [2]])), np.array([0.9, 0.1, 0.4, 0.7]))
BEST = BestClasses.of(MISTAKES.ranking)
IS_TAG = BEST.scores >= 0.5


def listed(cases):
    return list(zip(cases.videos.tolist(), cases.classes.tolist(), strict=True))


def test_each_kind_by_hand():
    assert listed(false_tags(BEST, IS_TAG, 5)) == [(1, 1), (2, 1)]
    assert listed(MISTAKES.misses(BEST, IS_TAG, 1)) == [(1, 0)]
    assert listed(MISTAKES.misses(BEST, IS_TAG, 5, skipped=[1])) == [(2, 0)]
    assert listed(MISTAKES.suspects(5)) == [(1, 0), (2, 0)]
    assert MISTAKES.confusions(5) == [(0, 1, 2)]
    np.testing.assert_allclose(ap := MISTAKES.video_ap(), [1, 1 / 3, 1 / 2, 1], atol=1e-6)
    assert changed_most(np.ones(4), ap, 5).tolist() == [1, 2]


def wide_features(labels, groups):
    """More features than videos, so that any labels can be memorised. The videos of a group are nearly the same."""
    rng = np.random.default_rng(0)
    classes, sources = rng.normal(size=(5, 400)), rng.normal(size=(groups.max() + 1, 400))
    return classes[labels] + 2 * sources[groups] + 0.3 * rng.normal(size=(len(labels), 400))


def test_wrong_labels_are_found_even_where_a_whole_group_agrees_on_them():
    groups = np.arange(200) // 4
    labels = groups % 4
    features = wide_features(labels, groups)
    wrong = [0, 1, 2, 3, 50, 101]
    labels[wrong] = (labels[wrong] + 1) % 4
    truth = np.eye(4, dtype=bool)[labels]
    suspects = out_of_fold_mistakes(features, truth, np.ones_like(truth), groups).suspects(6)
    assert sorted(suspects.videos) == wrong


def test_a_class_of_one_group_and_an_unknown_pair_raise_no_doubt():
    groups = np.arange(200) // 4
    labels = np.where(groups == 7, 4, groups % 4)
    truth = np.eye(5, dtype=bool)[labels]
    known = np.ones_like(truth)
    truth[0] = [0, 1, 0, 0, 0]
    known[0] = [0, 1, 0, 0, 0]
    assert not len(out_of_fold_mistakes(wide_features(labels, groups), truth, known, groups).suspects(20).videos)
