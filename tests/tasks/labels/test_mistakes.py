import numpy as np

from filmgate.metrics.ranking import Ranking
from filmgate.tasks.labels.mistakes import Mistakes, changed_most

SCORES = np.array([[0.9, 0.2, 0.1], [0.1, 0.95, 0.3], [0.4, 0.6, 0.1], [0.2, 0.1, 0.7]], np.float32)
MISTAKES = Mistakes(Ranking.of(SCORES, np.array([[0], [0], [0], [2]])), np.array([0.9, 0.1, 0.4, 0.7]))
HALF = np.full(3, 0.5)


def listed(cases):
    return list(zip(cases.videos.tolist(), cases.classes.tolist(), strict=True))


def test_each_kind_by_hand():
    assert listed(MISTAKES.false_tags(HALF, 5)) == [(1, 1), (2, 1)]
    assert listed(MISTAKES.misses(HALF, 1)) == [(1, 0)]
    assert listed(MISTAKES.suspects(5)) == [(1, 0), (2, 0)]
    assert MISTAKES.confusions(5) == [(0, 1, 2)]
    np.testing.assert_allclose(ap := MISTAKES.video_ap(), [1, 1 / 3, 1 / 2, 1], atol=1e-6)
    assert changed_most(np.ones(4), ap, 5).tolist() == [1, 2]
