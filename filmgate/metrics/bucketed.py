"""Metrics reduced to sums for each bucket, so that a replicate never revisits the videos."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np
from scipy import sparse

from filmgate.data import BUCKETS
from filmgate.metrics.precision import RankedHits

Means = Mapping[str, np.ndarray]
Formula = Callable[[np.ndarray], np.ndarray]
"""A metric [rows] from summed counts [rows, cells]."""

POOLED_BINS = 512
CLASS_BINS = 64
"""The most cells of one ranked list over all classes, and of one class's list."""
_CELLS_AT_ONCE = 1 << 21


class FromMeans:
    """A formula of the means of some numbers that each video has."""

    def __init__(
        self, terms: Means, buckets: np.ndarray, formula: Callable[[Means], np.ndarray], higher_is_better: bool = True
    ) -> None:
        self._sums = {name: np.bincount(buckets, values, minlength=BUCKETS) for name, values in terms.items()}
        self._counts, self._formula = np.bincount(buckets, minlength=BUCKETS), formula
        self.value, self.higher_is_better = float(self.resample(np.ones((1, BUCKETS)))[0]), higher_is_better

    def resample(self, weights: np.ndarray) -> np.ndarray:
        return self._formula(
            {name: _ratio(weights @ sums, weights @ self._counts) for name, sums in self._sums.items()}
        )


class Mean(FromMeans):
    """The mean of one number a video."""

    def __init__(self, values: np.ndarray, buckets: np.ndarray, higher_is_better: bool = True) -> None:
        super().__init__({"value": values}, buckets, itemgetter("value"), higher_is_better)


class AveragePrecision:
    """The mean AP of the ranked lists that have positives: one list for GAP, one a class for mAP.

    Each list is cut into at most `bins` cells with equal shares of its hits, and each bucket keeps a
    histogram over the cells. A list with no more hits than that is resampled exactly.
    """

    higher_is_better = True

    def __init__(
        self,
        scores: np.ndarray,
        hits: np.ndarray,
        buckets: np.ndarray,
        starts: np.ndarray,
        positives: np.ndarray,
        bins: int,
    ) -> None:
        """The lists are laid end to end, as for `RankedHits.of`; `positives` is [lists, BUCKETS]."""
        ranked, totals = RankedHits.of(scores, hits, starts), positives.sum(axis=1)
        self.value = float(np.nanmean(ranked.average_precision(totals))) if totals.any() else 0.0

        self._edges = edges = np.unique(np.r_[starts, _cuts(ranked, starts, bins), len(scores)])
        lists = np.searchsorted(starts, edges[:-1], side="right") - 1
        self._first_cell = np.searchsorted(lists, lists)
        self._pairs = _histograms(buckets, edges)
        self._hits = _histograms(buckets[hits], np.searchsorted(np.flatnonzero(hits), edges))
        cells = np.arange(len(lists))
        self._cells_of_list = sparse.csr_array((np.ones(len(cells)), (lists, cells)), (len(starts), len(cells)))
        self._positives = positives.astype(np.float32)

    def resample(self, weights: np.ndarray) -> np.ndarray:
        step = max(1, _CELLS_AT_ONCE // max(len(self._first_cell), len(self._positives)))
        return np.concatenate([self._resample(weights[at : at + step].T) for at in range(0, len(weights), step)])

    def _resample(self, weights: np.ndarray) -> np.ndarray:
        hits, positives = self._hits @ weights, self._positives @ weights
        precision = _ratio(self._running(hits), self._running(self._pairs @ weights))
        each = _ratio(self._cells_of_list @ (hits * precision), positives)
        return _ratio(each.sum(axis=0), np.count_nonzero(positives, axis=0))

    def _running(self, counts: np.ndarray) -> np.ndarray:
        """Cumulative counts that start again with each list."""
        totals = np.zeros((len(counts) + 1, counts.shape[1]))
        np.cumsum(counts, axis=0, dtype=np.float64, out=totals[1:])
        return totals[1:] - totals[self._first_cell]


def _cuts(ranked: RankedHits, starts: np.ndarray, bins: int) -> np.ndarray:
    """Where cells end: after every so many hits of a list, counted back from its last, ties included."""
    sizes = np.bincount(ranked.group, minlength=len(starts))
    from_last = np.cumsum(sizes)[ranked.group] - 1 - np.arange(len(ranked.group))
    chosen = from_last % -(-sizes[ranked.group] // bins) == 0
    return (starts[ranked.group] + ranked.rank)[chosen]


def _histograms(buckets: np.ndarray, edges: np.ndarray) -> sparse.csr_array:
    """[cells, BUCKETS] counts of items that are already in cell order."""
    counts = sparse.csr_array(
        (np.ones(len(buckets), np.float32), buckets.astype(np.int32), edges.astype(np.int32)), (len(edges) - 1, BUCKETS)
    )
    counts.sum_duplicates()
    return counts


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)


@dataclass(frozen=True)
class FromCounts:
    """A `Metric` that is a formula of counts [buckets, cells] summed over the videos."""

    counts: sparse.csr_array
    formula: Formula
    higher_is_better: bool = True

    @cached_property
    def value(self) -> float:
        return float(self.formula(self.counts.sum(axis=0)[None])[0])

    def resample(self, weights: np.ndarray) -> np.ndarray:
        rows = max(1, _CELLS_AT_ONCE // 2 // self.counts.shape[1])
        pieces = (weights[at : at + rows].astype(np.float64) for at in range(0, len(weights), rows))
        return np.concatenate([self.formula(np.ascontiguousarray(piece @ self.counts)) for piece in pieces])
