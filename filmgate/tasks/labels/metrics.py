"""The label head's metrics as the gate resamples them, and the slices of classes that the gate protects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from filmgate.data import BUCKETS, bucket_of
from filmgate.data.vocabulary import Vocabulary
from filmgate.metrics import Ranking
from filmgate.metrics.bucketed import CLASS_BINS, POOLED_BINS, AveragePrecision, Mean
from filmgate.metrics.precision import by_group
from filmgate.metrics.resampling import Metric, Scores, SliceScore

_BANDS = ("Head classes", "Middle classes", "Tail classes")


@dataclass(frozen=True)
class Slice:
    """A named set of class ids."""

    name: str
    classes: tuple[int, ...]


def class_slices(train_class_counts: Sequence[int] | np.ndarray, vocabulary: Vocabulary) -> list[Slice]:
    """The head, middle and tail classes, which each hold about a third of the training labels; then the verticals."""
    counts = np.asarray(train_class_counts, np.int64)
    commonest_first = np.argsort(-counts, kind="stable")
    labels_before = np.cumsum(counts[commonest_first]) - counts[commonest_first]
    bands = np.minimum(len(_BANDS) * labels_before // max(counts.sum(), 1), len(_BANDS) - 1)
    slices = []
    for band, name in enumerate(_BANDS):
        classes = np.sort(commonest_first[bands == band])
        if len(classes):
            slices.append(Slice(name, tuple(classes.tolist())))
    return slices + _verticals(vocabulary)


def _verticals(vocabulary: Vocabulary) -> list[Slice]:
    """A slice for each vertical of the vocabulary. Names that differ only in case are one, spelt as it first is."""
    spellings: dict[str, str] = {}
    members: dict[str, list[int]] = {}
    for label, entity in enumerate(vocabulary.classes):
        for vertical in entity.verticals:
            name = spellings.setdefault(vertical.casefold(), vertical)
            members.setdefault(name, []).append(label)
    return [Slice(name, tuple(members[name])) for name in sorted(members, key=str.casefold)]


def label_scores(ranking: Ranking, hashes: np.ndarray, slices: Sequence[Slice] = ()) -> Scores:
    """GAP, mAP, Hit@1 and PERR, and GAP on each slice. `hashes` has the id hash of each of the ranking's videos."""
    if len(hashes) != len(ranking):
        raise ValueError(f"got {len(hashes)} hashes for {len(ranking)} videos")
    buckets = bucket_of(hashes)
    pairs = _SortedPairs(ranking, buckets)
    metrics: dict[str, Metric] = {
        "gap": pairs.gap(np.ones(ranking.num_classes, bool)),
        "map": pairs.mean_ap(),
        "hit_at_one": Mean(ranking.hits[:, 0], buckets),
        "perr": Mean(ranking.perr, buckets),
    }
    return Scores(len(ranking), metrics, [pairs.slice_score(class_slice) for class_slice in slices])


class _SortedPairs:
    """Every predicted (video, class) pair, sorted once for all the metrics."""

    def __init__(self, ranking: Ranking, buckets: np.ndarray) -> None:
        order = ranking.pair_order()
        self._classes = ranking.classes.ravel()[order]
        self._scores = ranking.scores.ravel()[order]
        self._hits = ranking.hits.ravel()[order]
        self._buckets = np.repeat(buckets, ranking.classes.shape[1])[order]
        self._labels = ranking.labels
        self._label_videos = ranking.label_videos()
        cells = ranking.labels.astype(np.int64) * BUCKETS + buckets[self._label_videos]
        self._positives = np.bincount(cells, minlength=ranking.num_classes * BUCKETS).reshape(-1, BUCKETS)

    def gap(self, is_member: np.ndarray) -> Metric:
        """The AP of one list that pools the pairs of some classes, which `is_member` [classes] picks."""
        positives = self._positives[is_member].sum(axis=0, keepdims=True)
        return self._average_precision(is_member[self._classes], np.zeros(1, np.intp), positives, POOLED_BINS)

    def mean_ap(self) -> Metric:
        order, starts = by_group(self._classes, len(self._positives))
        return self._average_precision(order, starts, self._positives, CLASS_BINS)

    def slice_score(self, class_slice: Slice) -> SliceScore:
        is_member = np.isin(np.arange(len(self._positives)), class_slice.classes)
        labels_in_slice = np.bincount(self._label_videos[is_member[self._labels]])
        return SliceScore(class_slice.name, int(np.count_nonzero(labels_in_slice)), self.gap(is_member))

    def _average_precision(self, pairs: np.ndarray, starts: np.ndarray, positives: np.ndarray, bins: int) -> Metric:
        """`pairs` picks those that are ranked, as a mask or as indices."""
        return AveragePrecision(self._scores[pairs], self._hits[pairs], self._buckets[pairs], starts, positives, bins)
