"""Which videos a model got most wrong, and which labels are most likely to be wrong themselves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from filmgate.metrics.ranking import Ranking
from filmgate.metrics.thresholds import logits
from filmgate.tasks.labels.tagging import BestClasses


@dataclass(frozen=True)
class Cases:
    """Some (video, class) pairs with their scores, the worst mistake first."""

    videos: np.ndarray
    classes: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Mistakes:
    """Finds one model's mistakes in its ranking of some videos. A video is known by its place in that ranking."""

    ranking: Ranking
    true_scores: np.ndarray
    """The score of each of `ranking.labels`."""

    @cached_property
    def rivals(self) -> tuple[np.ndarray, np.ndarray]:
        """[videos] each one's best class that is not a label, and its score; -1 and 0 where there is none."""
        is_false = ~self.ranking.hits & (self.ranking.classes >= 0)
        first_false = (np.arange(len(self.ranking)), is_false.argmax(axis=1))
        has_rival = is_false[first_false]
        classes = np.where(has_rival, self.ranking.classes[first_false], -1)
        scores = np.where(has_rival, self.ranking.scores[first_false], 0)
        return classes, scores

    def misses(self, best: BestClasses, is_tag: np.ndarray, count: int, skipped: ArrayLike = ()) -> Cases:
        """The `count` labels with the lowest scores, among those that are not tags, but for the `skipped` videos'.

        `is_tag` is a mask of `best`.
        """
        is_found = (best.classes[self._label_videos] == self.ranking.labels[:, None]) & is_tag[self._label_videos]
        is_missed = ~is_found.any(axis=1) & ~np.isin(self._label_videos, skipped)
        return self._label_cases(_highest(-self.true_scores, is_missed, count))

    def suspects(self, count: int) -> Cases:
        """The `count` labels above which the model puts a false class furthest, in logits. Each video comes once."""
        _, rival_scores = self.rivals
        margins = logits(rival_scores[self._label_videos]) - logits(self.true_scores)
        beaten = _highest(margins, margins > 0, len(margins))
        _, first_of_each_video = np.unique(self._label_videos[beaten], return_index=True)
        return self._label_cases(beaten[np.sort(first_of_each_video)][:count])

    def confusions(self, count: int) -> list[tuple[int, int, int]]:
        """The `count` commonest (label, class, videos) in which the class is a video's rival, and beats that label."""
        rival_classes, rival_scores = self.rivals
        num_classes = self.ranking.num_classes
        is_beaten = rival_scores[self._label_videos] > self.true_scores
        beaten = self.ranking.labels[is_beaten].astype(np.int64)
        winners = rival_classes[self._label_videos[is_beaten]]
        pairs, videos = np.unique(beaten * num_classes + winners, return_counts=True)

        confusions = []
        for place in _highest(videos, videos > 0, count):
            label, rival = divmod(int(pairs[place]), num_classes)
            confusions.append((label, rival, int(videos[place])))
        return confusions

    def video_ap(self) -> np.ndarray:
        """[videos], each one's average precision on its best classes."""
        hits = self.ranking.hits
        precision = hits.cumsum(axis=1, dtype=np.float32) / np.arange(1, hits.shape[1] + 1, dtype=np.float32)
        return (precision * hits).sum(axis=1) / np.maximum(self.ranking.label_counts, 1)

    @cached_property
    def _label_videos(self) -> np.ndarray:
        return self.ranking.label_videos()

    def _label_cases(self, places: np.ndarray) -> Cases:
        """The labels at some places of `ranking.labels`."""
        return Cases(self._label_videos[places], self.ranking.labels[places], self.true_scores[places])


def false_tags(best: BestClasses, is_tag: np.ndarray, count: int) -> Cases:
    """The `count` most confident false tags, where `is_tag` is a mask of `best`. Each video comes at most once."""
    is_false = is_tag & best.counted & ~best.hits
    first_false = (np.arange(len(is_false)), is_false.argmax(axis=1))
    scores = best.scores[first_false]
    videos = _highest(scores, is_false[first_false], count)
    return Cases(videos, best.classes[first_false][videos], scores[videos])


def changed_most(after: np.ndarray, before: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` videos whose AP rose most, from [videos] AP `before` to `after`."""
    return _highest(after - before, after > before, count)


def _highest(values: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` highest values where the mask `among` is true, highest first."""
    places = np.flatnonzero(among)
    return places[np.argsort(-values[places], kind="stable")[:count]]
