"""Metrics that can be resampled quickly.

Each video falls in one of `BUCKETS` buckets by its id's hash, and a resample is a weight for each bucket. A metric
keeps sums for each bucket, so a resample never revisits the videos. Each class here is a `resampling.Metric`.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from filmgate.data import BUCKETS
from filmgate.metrics.precision import RankedHits, by_group
from filmgate.metrics.resampling import Metric

Means = Mapping[str, np.ndarray]
"""The means of some per-video numbers, by name."""
Formula = Callable[[np.ndarray], np.ndarray]
"""A metric [rows] from summed counts [rows, cells]."""

POOLED_BINS = 512
"""The most cells into which one ranked list of all classes is cut."""
CLASS_BINS = 64
"""The most cells into which a single class's list is cut."""
FEW_GROUPS = 32
"""Two models' answers are pooled only on so many groups or fewer."""
_CELLS_AT_ONCE = 1 << 21


class FromMeans:
    """A metric that is a formula of the means of some per-video numbers, as R² is."""

    def __init__(
        self, terms: Means, buckets: np.ndarray, formula: Callable[[Means], np.ndarray], higher_is_better: bool = True
    ) -> None:
        """`terms` has [videos] numbers by name, and `buckets` has each video's bucket."""
        self._sums = {name: np.bincount(buckets, values, minlength=BUCKETS) for name, values in terms.items()}
        self.bucket_sizes = np.bincount(buckets, minlength=BUCKETS)
        self._formula = formula
        self.value = float(self.resample(np.ones((1, BUCKETS)))[0])
        self.higher_is_better = higher_is_better

    def resample(self, weights: np.ndarray) -> np.ndarray:
        """[R] values, for [R, BUCKETS] weights."""
        videos = weights @ self.bucket_sizes
        means = {name: _ratio(weights @ sums, videos) for name, sums in self._sums.items()}
        return self._formula(means)

    def pooled_with(self, other: Metric) -> Self | None:
        """As `Metric.pooled_with`."""
        if not isinstance(other, FromMeans):
            return None
        pooled = copy.copy(self)
        pooled._sums = {name: np.r_[sums, other._sums[name]] for name, sums in self._sums.items()}
        pooled.bucket_sizes = np.r_[self.bucket_sizes, other.bucket_sizes]
        return pooled


class Mean(FromMeans):
    """The mean of one number for each video."""

    def __init__(self, values: np.ndarray, buckets: np.ndarray, higher_is_better: bool = True) -> None:
        super().__init__({"value": values}, buckets, itemgetter("value"), higher_is_better)


class ScoredPairs(NamedTuple):
    """The (video, class) pairs of some ranked lists, in any order. Each array has an item for each pair."""

    lists: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    buckets: np.ndarray


class AveragePrecision:
    """The mean AP of the ranked lists that have positives: one list for GAP, and one for each class for mAP.

    `value` is exact. For resampling, each list is cut into at most `bins` cells with equal shares of its hits, and
    each bucket keeps a histogram over the cells. A list with no more hits than that is resampled exactly.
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
        """`scores`, `hits` and `buckets` describe each pair of lists laid end to end, as for `RankedHits.of`.

        `positives` [lists, BUCKETS] counts the true pairs, ranked or not.
        """
        ranked = RankedHits.of(scores, hits, starts)
        totals = positives.sum(axis=1)
        self.value = float(np.nanmean(ranked.average_precision(totals))) if totals.any() else 0.0

        # Cell c holds the pairs from edges[c] up to edges[c + 1].
        self._edges = np.unique(np.r_[starts, _cell_ends(ranked, starts, bins), len(scores)])
        list_of_cell = np.searchsorted(starts, self._edges[:-1], side="right") - 1
        cells = len(list_of_cell)
        depths = np.arange(cells) - np.searchsorted(list_of_cell, list_of_cell)
        order, depth_starts = by_group(depths, depths.max(initial=0) + 1)
        # The second cell of every list that has one, then the third, and so on.
        self._later_cells = np.split(order, depth_starts[1:])[1:]
        self._cells_of_list = sparse.csr_array((np.ones(cells), (list_of_cell, np.arange(cells))), (len(starts), cells))

        edges_among_hits = np.searchsorted(np.flatnonzero(hits), self._edges)
        width = positives.shape[1]
        self._pairs = _histograms(buckets, self._edges, width)
        self._hits = _histograms(buckets[hits], edges_among_hits, width)
        self._positives = positives.astype(np.float32)
        self._bins = bins

        self.bucket_sizes = self._pairs.sum(axis=0) + positives.sum(axis=0)
        self._kept = None
        if np.count_nonzero(self.bucket_sizes) <= FEW_GROUPS:
            lists = np.repeat(np.arange(len(starts), dtype=np.int32), np.diff(np.r_[starts, len(scores)]))
            self._kept = ScoredPairs(lists, scores, hits, buckets)

    def scored_pairs(self) -> ScoredPairs | None:
        """Every ranked pair, if there are few enough groups for them to be kept."""
        return self._kept

    def pooled_with(self, other: Metric) -> "AveragePrecision | None":
        """As `Metric.pooled_with`."""
        if not isinstance(other, AveragePrecision):
            return None
        ours = self.scored_pairs()
        theirs = other.scored_pairs()
        if ours is None or theirs is None:
            return None
        theirs = theirs._replace(buckets=theirs.buckets.astype(np.int32) + BUCKETS)
        lists, scores, hits, buckets = map(np.concatenate, zip(ours, theirs, strict=True))
        order = np.lexsort((-scores, lists))
        starts = np.searchsorted(lists[order], np.arange(len(self._positives)))
        positives = np.hstack([self._positives, other._positives])
        return AveragePrecision(scores[order], hits[order], buckets[order], starts, positives, 2 * self._bins)

    def resample(self, weights: np.ndarray) -> np.ndarray:
        """[R] values, for [R, BUCKETS] weights."""
        step = max(1, _CELLS_AT_ONCE // max(self._cells_of_list.shape))
        pieces = [self._mean_ap(weights[start : start + step].T) for start in range(0, len(weights), step)]
        return np.concatenate(pieces)

    def _mean_ap(self, weights: np.ndarray) -> np.ndarray:
        """[R] values, for [BUCKETS, R] weights."""
        weights = np.ascontiguousarray(weights)
        hits = self._hits @ weights
        positives = self._positives @ weights
        precision = _ratio(self._running_totals(hits), self._running_totals(self._pairs @ weights))
        precision *= hits
        list_ap = _ratio(self._cells_of_list @ precision, positives)
        return _ratio(list_ap.sum(axis=0), np.count_nonzero(positives, axis=0))

    def _running_totals(self, counts: np.ndarray) -> np.ndarray:
        """Cumulative sums of [cells, R] counts, which start again with each list.

        Adding whole rows is several times faster than `cumsum`, which walks down each column.
        """
        totals = counts.copy()
        for cells in self._later_cells:
            totals[cells] += totals[cells - 1]
        return totals


def _cell_ends(ranked: RankedHits, starts: np.ndarray, bins: int) -> np.ndarray:
    """Where cells end: after every so many hits of a list, counted back from its last, ties included."""
    hits_in_list = np.bincount(ranked.group, minlength=len(starts))
    later_hits = np.cumsum(hits_in_list)[ranked.group] - 1 - np.arange(len(ranked.group))
    hits_in_cell = (hits_in_list[ranked.group] + bins - 1) // bins
    ends_a_cell = later_hits % hits_in_cell == 0
    return (starts[ranked.group] + ranked.rank)[ends_a_cell]


def _histograms(buckets: np.ndarray, edges: np.ndarray, width: int) -> sparse.csr_array:
    """[cells, width] counts of items, from the buckets of items that are already in the order of their cells."""
    ones = np.ones(len(buckets), np.float32)
    counts = sparse.csr_array((ones, buckets.astype(np.int32), edges.astype(np.int32)), (len(edges) - 1, width))
    counts.sum_duplicates()
    return counts


def _ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """total / count, in float64. Where the count is 0, so are the total and the result."""
    return np.divide(total, np.maximum(count, np.finfo(np.float32).tiny), dtype=np.float64)


@dataclass(frozen=True)
class FromCounts:
    """A metric that is a formula of counts which add up over the videos."""

    counts: sparse.csr_array
    """[BUCKETS, cells]"""
    formula: Formula
    higher_is_better: bool = True

    @cached_property
    def value(self) -> float:
        """The metric on all the videos."""
        totals = self.counts.sum(axis=0)
        return float(self.formula(totals[None])[0])

    @property
    def bucket_sizes(self) -> np.ndarray:
        """[BUCKETS], the sum of each bucket's counts."""
        return np.asarray(self.counts.sum(axis=1), np.float64)

    def pooled_with(self, other: Metric) -> Self | None:
        """As `Metric.pooled_with`."""
        # A formula may hold something of its model's own, such as its thresholds.
        if not isinstance(other, FromCounts) or other.formula is not self.formula:
            return None
        return replace(self, counts=sparse.vstack([self.counts, other.counts], format="csr"))

    def resample(self, weights: np.ndarray) -> np.ndarray:
        """[R] values, for [R, BUCKETS] weights."""
        step = max(1, _CELLS_AT_ONCE // 2 // self.counts.shape[1])
        pieces = []
        for start in range(0, len(weights), step):
            totals = weights[start : start + step].astype(np.float64) @ self.counts
            pieces.append(self.formula(np.ascontiguousarray(totals)))
        return np.concatenate(pieces)
