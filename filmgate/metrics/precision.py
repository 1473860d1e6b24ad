"""Average precision over scored pairs, in one or many groups."""

from dataclasses import dataclass
from typing import Self

import numpy as np


def best_first(scores: np.ndarray) -> np.ndarray:
    """The order that sorts scores from the highest down. Ties may fall either way."""
    return np.argsort(scores)[::-1]


def by_group(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order that brings each of `count` groups together, and where each then starts."""
    # NumPy sorts integers of up to 16 bits in linear time.
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    sizes = np.bincount(groups, minlength=count)
    return order, np.cumsum(sizes) - sizes


@dataclass(frozen=True)
class RankedHits:
    """The true pairs of ranked lists that are laid end to end. Equal scores form one threshold."""

    group: np.ndarray
    """The list that each hit is in."""
    found: np.ndarray
    """How many hits of that list score at least as high."""
    rank: np.ndarray
    """How many pairs of that list score at least as high."""

    @classmethod
    def of(cls, scores: np.ndarray, hits: np.ndarray, starts: np.ndarray | None = None) -> Self:
        """`starts` gives the index at which each list begins; within a list, scores must not rise."""
        starts = np.zeros(1, np.intp) if starts is None else starts
        is_edge = np.ones(len(scores) + 1, bool)
        is_edge[1:-1] = scores[1:] != scores[:-1]
        is_edge[starts] = True
        edges, places = np.flatnonzero(is_edge), np.flatnonzero(hits)
        ends = edges[np.searchsorted(edges, places, side="right")]
        group = np.searchsorted(starts, places, side="right") - 1
        found = np.searchsorted(places, ends) - np.searchsorted(places, starts)[group]
        return cls(group, found, ends - starts[group])

    @property
    def precision(self) -> np.ndarray:
        return self.found / self.rank

    def average_precision(self, positives: np.ndarray) -> np.ndarray:
        """Each list's AP, given its count of true pairs, retrieved or not. NaN where that is 0."""
        sums = np.bincount(self.group, self.precision, minlength=len(positives))
        return np.divide(sums, positives, out=np.full(len(positives), np.nan), where=positives > 0)


def log_loss(probabilities: np.ndarray) -> np.ndarray:
    """−log p, kept finite where float32 has rounded p to 0."""
    return -np.log(np.maximum(probabilities, 1e-7))
