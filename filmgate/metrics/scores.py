"""One model's results on the test videos, in the form that the gate compares."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from filmgate.data.video import BUCKETS, bucket_of
from filmgate.metrics import Ranking
from filmgate.metrics.bucketed import AveragePrecision, Mean
from filmgate.metrics.precision import by_group
from filmgate.metrics.resampling import Metric
from filmgate.tasks.labels.slices import Slice

_POOLED_BINS = 512
_CLASS_BINS = 64


@dataclass(frozen=True)
class SliceScore:
    name: str
    videos: int
    """Test videos with a label in the slice."""
    measure: Metric


@dataclass(frozen=True)
class Scores:
    videos: int
    metrics: dict[str, Metric]
    slices: Sequence[SliceScore] = ()
    sizes: dict[str, int] = field(default_factory=dict)
    """The videos behind each measure that only some of them count for."""

    @classmethod
    def together(cls, cards: Sequence["Scores"]) -> Self:
        metrics = {name: measure for card in cards for name, measure in card.metrics.items()}
        sizes = {name: card.size(name) for card in cards for name in card.metrics}
        slices = [each for card in cards for each in card.slices]
        return cls(max((card.videos for card in cards), default=0), metrics, slices, sizes)

    def size(self, metric: str) -> int:
        return self.sizes.get(metric, self.videos) if metric in self.metrics else 0


def label_scores(ranking: Ranking, hashes: np.ndarray, slices: Sequence[Slice] = ()) -> Scores:
    """The four video metrics, and GAP on each slice. `hashes` has the id hash of each of the videos."""
    if len(hashes) != len(ranking):
        raise ValueError(f"got {len(hashes)} hashes for {len(ranking)} videos")
    buckets = bucket_of(hashes)
    pairs = _Pairs(ranking, buckets)
    metrics: dict[str, Metric] = {
        "gap": pairs.pooled(np.ones(ranking.num_classes, bool)),
        "map": pairs.by_class(),
        "hit_at_one": Mean(ranking.hits[:, 0], buckets),
        "perr": Mean(ranking.perr, buckets),
    }
    return Scores(len(ranking), metrics, [pairs.of_slice(each) for each in slices])


class _Pairs:
    """Every predicted (video, class) pair, sorted once for all the measures."""

    def __init__(self, ranking: Ranking, buckets: np.ndarray) -> None:
        order = ranking.pair_order()
        self._classes = ranking.classes.ravel()[order]
        self._scores = ranking.scores.ravel()[order]
        self._hits = ranking.hits.ravel()[order]
        self._buckets = np.repeat(buckets, ranking.classes.shape[1])[order]
        self._labels = ranking.labels
        self._label_videos = np.repeat(np.arange(len(ranking)), ranking.label_counts)
        cells = ranking.labels.astype(np.int64) * BUCKETS + buckets[self._label_videos]
        self._positives = np.bincount(cells, minlength=ranking.num_classes * BUCKETS).reshape(-1, BUCKETS)

    def pooled(self, members: np.ndarray) -> Metric:
        positives = self._positives[members].sum(axis=0, keepdims=True)
        return self._measure(members[self._classes], np.zeros(1, np.intp), positives, _POOLED_BINS)

    def by_class(self) -> Metric:
        order, starts = by_group(self._classes, len(self._positives))
        return self._measure(order, starts, self._positives, _CLASS_BINS)

    def of_slice(self, group: Slice) -> SliceScore:
        members = np.isin(np.arange(len(self._positives)), group.classes)
        videos = np.count_nonzero(np.bincount(self._label_videos[members[self._labels]]))
        return SliceScore(group.name, int(videos), self.pooled(members))

    def _measure(self, take: np.ndarray, starts: np.ndarray, positives: np.ndarray, bins: int) -> Metric:
        return AveragePrecision(self._scores[take], self._hits[take], self._buckets[take], starts, positives, bins)
