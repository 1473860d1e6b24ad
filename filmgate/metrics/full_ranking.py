"""mAP on each class's full ranking, as AudioSet's papers report it, without holding every score."""

from collections.abc import Iterable

import numpy as np

from filmgate.data import BUCKETS
from filmgate.metrics.bucketed import CLASS_BINS, AveragePrecision, ScoredPairs
from filmgate.metrics.precision import RankedHits

Block = tuple[np.ndarray, np.ndarray]
"""Some videos' scores [videos, classes] of false pairs, with -1 for true and unknown pairs; and the videos' buckets."""
_KEPT_SCORES = 1 << 21


class FullRankingPrecision(AveragePrecision):
    """The exact mean AP of the classes that have positives.

    A class's AP depends only on how many false pairs score at least as high as each of its true pairs. So the true
    pairs are sorted once, and the false ones are counted against them a block at a time.
    """

    def __init__(
        self, classes: np.ndarray, scores: np.ndarray, buckets: np.ndarray, num_classes: int, blocks: Iterable[Block]
    ) -> None:
        """`classes`, `scores` and `buckets` describe each true pair; `blocks`, the rest. Scores are from 0 to 1."""
        keys = _sort_keys(classes, scores)
        order = np.argsort(keys)
        keys = keys[order]
        classes = classes[order]
        scores = scores[order]
        buckets = buckets[order]

        # Start with lists that hold the true pairs alone.
        starts = np.searchsorted(classes, np.arange(num_classes))
        hits = np.ones(len(keys), bool)
        positives = np.bincount(classes.astype(np.int64) * BUCKETS + buckets, minlength=num_classes * BUCKETS)
        super().__init__(scores, hits, buckets, starts, positives.reshape(-1, BUCKETS), CLASS_BINS)

        self._blocks: list[Block] | None = []
        self.bucket_sizes = np.zeros(BUCKETS)
        lowest_true_score = np.full(num_classes, np.inf, np.float32)
        np.fmin.at(lowest_true_score, classes, scores)
        false_just_above = self._add_false_pairs(blocks, keys, lowest_true_score)

        false_so_far = np.r_[0, np.cumsum(false_just_above)]
        false_above = false_so_far[1:] - false_so_far[starts[classes]]
        hits_so_far = RankedHits.of(scores, hits, starts).hits_so_far
        ranked = RankedHits(classes, hits_so_far, rank=hits_so_far + false_above)
        class_ap = ranked.average_precision(np.bincount(classes, minlength=num_classes))
        self.value = float(np.nanmean(class_ap)) if len(keys) else 0.0

    def scored_pairs(self) -> ScoredPairs | None:
        if self._kept is None or self._blocks is None:
            return None
        parts = [self._kept]
        for scores, buckets in self._blocks:
            videos, classes = np.nonzero(scores >= 0)
            parts.append(ScoredPairs(classes, scores[videos, classes], np.zeros(len(videos), bool), buckets[videos]))
        return ScoredPairs(*map(np.concatenate, zip(*parts, strict=True)))

    def _add_false_pairs(self, blocks: Iterable[Block], keys: np.ndarray, lowest_true_score: np.ndarray) -> np.ndarray:
        """Adds to the cells' histograms each false pair that scores at least as high as a true pair of its class.

        Returns, for each true pair in the order of `keys`, how many false pairs come between it and the one before.
        """
        self._pairs = self._pairs.toarray()
        flat_histograms = self._pairs.reshape(-1)
        histogram_starts = np.repeat(np.arange(len(self._edges) - 1) * BUCKETS, np.diff(self._edges))
        false_just_above = np.zeros(len(keys), np.int64)
        for scores, buckets in blocks:
            self.bucket_sizes += np.bincount(buckets, minlength=BUCKETS)
            if self._blocks is not None and self.bucket_sizes.sum() * scores.shape[1] <= _KEPT_SCORES:
                self._blocks.append((scores, buckets))
            else:
                self._blocks = None
            # Taken class by class, so that each search finds its part of the keys in the CPU's cache.
            matters = (scores >= lowest_true_score).T
            classes, videos = np.divmod(np.flatnonzero(matters), len(scores))
            next_true_pair = np.searchsorted(keys, _sort_keys(classes, scores[videos, classes]))
            np.add.at(false_just_above, next_true_pair, 1)
            np.add.at(flat_histograms, histogram_starts[next_true_pair] + buckets[videos], np.float32(1))
        return false_just_above


def _sort_keys(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Integers that sort by class and then from the best score down, since a positive float sorts as its bits do."""
    score_bits = np.abs(scores, dtype=np.float32).view(np.uint32)
    return classes.astype(np.int64) << 32 | ~score_bits
