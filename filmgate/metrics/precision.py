"""Average precision over scored pairs, in one or many groups."""

from dataclasses import dataclass
from typing import Self

import numpy as np


def best_first(scores: np.ndarray) -> np.ndarray:
    """The order that sorts scores from the highest down. Ties may fall either way."""
    return np.argsort(scores)[::-1]


def by_group(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Takes each item's group, from 0 to `count` − 1.

    Returns the stable order that brings each group's items together, and [count] where each group then starts.
    """
    # NumPy sorts integers of up to 16 bits in linear time.
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    sizes = np.bincount(groups, minlength=count)
    return order, np.cumsum(sizes) - sizes


@dataclass(frozen=True)
class RankedHits:
    """Where the hits (the true items) stand in some ranked lists. Each array has an entry for each hit.

    Items with equal scores share the last of their places, so the order of ties never matters.
    """

    group: np.ndarray
    """The list that the hit is in."""
    hits_so_far: np.ndarray
    """How many hits of that list score at least as high."""
    rank: np.ndarray
    """How many items of that list score at least as high."""

    @classmethod
    def of(cls, scores: np.ndarray, hits: np.ndarray, starts: np.ndarray | None = None) -> Self:
        """Takes the `scores` and the boolean `hits` of lists that are laid end to end, each from its best score down.

        `starts` has the index at which each list begins. Without it, there is one list.
        """
        if starts is None:
            starts = np.zeros(1, np.intp)
        starts_a_tie = np.ones(len(scores) + 1, bool)
        starts_a_tie[1:-1] = scores[1:] != scores[:-1]
        starts_a_tie[starts] = True
        tie_starts = np.flatnonzero(starts_a_tie)

        hit_places = np.flatnonzero(hits)
        tie_ends = tie_starts[np.searchsorted(tie_starts, hit_places, side="right")]
        group = np.searchsorted(starts, hit_places, side="right") - 1
        hits_in_earlier_lists = np.searchsorted(hit_places, starts)[group]
        hits_so_far = np.searchsorted(hit_places, tie_ends) - hits_in_earlier_lists
        return cls(group, hits_so_far, rank=tie_ends - starts[group])

    @property
    def precision(self) -> np.ndarray:
        """[hits], the precision of a list that is cut at each hit's score."""
        return self.hits_so_far / self.rank

    def average_precision(self, positives: np.ndarray) -> np.ndarray:
        """[lists] AP, from [lists] counts of true items, ranked or not. NaN where the count is 0."""
        sums = np.bincount(self.group, self.precision, minlength=len(positives))
        return np.divide(sums, positives, out=np.full(len(positives), np.nan), where=positives > 0)


def log_loss(probabilities: np.ndarray) -> np.ndarray:
    """−log p, kept finite where float32 has rounded p to 0."""
    return -np.log(np.maximum(probabilities, 1e-7))
