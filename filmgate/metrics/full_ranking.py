"""mAP on each class's full ranking, as AudioSet's papers report it, without holding every score."""

from collections.abc import Iterable

import numpy as np

from filmgate.data import BUCKETS
from filmgate.metrics.bucketed import CLASS_BINS, AveragePrecision
from filmgate.metrics.precision import RankedHits

Block = tuple[np.ndarray, np.ndarray]
"""Some videos' scores [videos, classes], with -1 for the true pairs, and those videos' buckets."""


class FullRankingPrecision(AveragePrecision):
    """The exact mean AP of the classes that have positives.

    A class's AP depends only on how many false pairs score at least as high as each of its true pairs. So the true
    pairs are sorted once, and the false ones are counted against them a block at a time.
    """

    def __init__(
        self, classes: np.ndarray, scores: np.ndarray, buckets: np.ndarray, num_classes: int, blocks: Iterable[Block]
    ) -> None:
        """`classes`, `scores` and `buckets` describe each true pair. Scores are probabilities."""
        order = np.argsort(keys := _keys(classes, scores))
        keys, classes, scores, buckets = keys[order], classes[order], scores[order], buckets[order]
        starts, hits = np.searchsorted(classes, np.arange(num_classes)), np.ones(len(keys), bool)
        positives = np.bincount(classes.astype(np.int64) * BUCKETS + buckets, minlength=num_classes * BUCKETS)
        super().__init__(scores, hits, buckets, starts, positives.reshape(-1, BUCKETS), CLASS_BINS)

        lowest = np.full(num_classes, np.inf, np.float32)
        np.fmin.at(lowest, classes, scores)
        cell_starts = np.repeat(np.arange(len(self._edges) - 1) * BUCKETS, np.diff(self._edges))
        just_above, self._pairs = np.zeros(len(keys), np.int64), self._pairs.toarray()
        for block, block_buckets in blocks:
            # Taken class by class, so that each search finds its part of the keys in the CPU's cache.
            columns, rows = np.divmod(np.flatnonzero((block >= lowest).T), len(block))
            places = np.searchsorted(keys, _keys(columns, block[rows, columns]))
            np.add.at(just_above, places, 1)
            np.add.at(self._pairs.reshape(-1), cell_starts[places] + block_buckets[rows], np.float32(1))

        running, found = np.r_[0, np.cumsum(just_above)], RankedHits.of(scores, hits, starts).found
        ranked = RankedHits(classes, found, found + running[1:] - running[starts[classes]])
        each = ranked.average_precision(np.bincount(classes, minlength=num_classes))
        self.value = float(np.nanmean(each)) if len(keys) else 0.0


def _keys(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Integers that sort by class and then from the best score down, since a positive float sorts as its bits do."""
    return classes.astype(np.int64) << 32 | ~np.abs(scores, dtype=np.float32).view(np.uint32)
