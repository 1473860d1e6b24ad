"""Which videos a model got most wrong, and which labels are most likely to be wrong themselves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from filmgate.metrics.ranking import Ranking
from filmgate.metrics.thresholds import logits


@dataclass(frozen=True)
class Cases:
    """Some (video, class) pairs, the most striking first."""

    videos: np.ndarray
    classes: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Mistakes:
    ranking: Ranking
    true_scores: np.ndarray
    """The score of each of `ranking.labels`."""

    @cached_property
    def owners(self) -> np.ndarray:
        """The video of each of `ranking.labels`."""
        return np.repeat(np.arange(len(self.ranking)), self.ranking.label_counts)

    @cached_property
    def rivals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each video's best class that is not a label, and its score; -1 and 0 where there is none."""
        ranking, rows = self.ranking, np.arange(len(self.ranking))
        place = (false := ~ranking.hits & (ranking.classes >= 0)).argmax(axis=1)
        found = false[rows, place]
        return np.where(found, ranking.classes[rows, place], -1), np.where(found, ranking.scores[rows, place], 0)

    def false_tags(self, thresholds: np.ndarray, count: int) -> Cases:
        classes, scores = self.rivals
        videos = _best(scores, (classes >= 0) & (scores >= thresholds[classes]), count)
        return Cases(videos, classes[videos], scores[videos])

    def misses(self, thresholds: np.ndarray, count: int) -> Cases:
        return self._labels(_best(-self.true_scores, self.true_scores < thresholds[self.ranking.labels], count))

    def suspects(self, count: int) -> Cases:
        """Labels by how far, in logits, the model puts another class above them. Each video comes once."""
        margins = logits(self.rivals[1][self.owners]) - logits(self.true_scores)
        order = _best(margins, margins > 0, len(margins))
        return self._labels(order[np.sort(np.unique(self.owners[order], return_index=True)[1])][:count])

    def confusions(self, count: int) -> list[tuple[int, int, int]]:
        """(label, class, videos) for the classes that most often come first among the false ones, and above a label."""
        classes, scores = (each[self.owners] for each in self.rivals)
        size, beaten = self.ranking.num_classes, scores > self.true_scores
        pairs, videos = np.unique(
            self.ranking.labels[beaten].astype(np.int64) * size + classes[beaten], return_counts=True
        )
        return [(*divmod(int(pairs[at]), size), int(videos[at])) for at in _best(videos, videos > 0, count)]

    def video_ap(self) -> np.ndarray:
        """Each video's average precision on its best classes."""
        hits = self.ranking.hits
        precision = hits.cumsum(axis=1, dtype=np.float32) / np.arange(1, hits.shape[1] + 1, dtype=np.float32)
        return (precision * hits).sum(axis=1) / np.maximum(self.ranking.label_counts, 1)

    def _labels(self, places: np.ndarray) -> Cases:
        return Cases(self.owners[places], self.ranking.labels[places], self.true_scores[places])


def changed_most(ours: np.ndarray, theirs: np.ndarray, count: int) -> np.ndarray:
    """The videos whose AP rose most."""
    return _best(ours - theirs, ours > theirs, count)


def _best(values: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    places = np.flatnonzero(among)
    return places[np.argsort(-values[places], kind="stable")[:count]]
