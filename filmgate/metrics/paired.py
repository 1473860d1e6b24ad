"""Bounds on one model's gain over another that hold for any number of groups of test videos.

If the two models are equally good, any set of groups is as likely to favour one as the other. So a gain is shown at
risk r when at most a share r of all the sets fail to show it, the empty set among them. That is the paired permutation
test, and the same ranks of the sets' gains bound the gain itself (Hartigan, 1969).
"""

import math

import numpy as np

from filmgate.data import BUCKETS
from filmgate.metrics.bucketed import FEW_GROUPS
from filmgate.metrics.estimate import Estimate
from filmgate.metrics.resampling import Metric, direction, student_margin

ALL_SETS = 12
"""With up to so many groups, every set of them is tried. With more, the sets are drawn at random."""
_DECIMALS = 10


class PairedTest:
    """Two models' results on one metric and the same videos. Here a group is a bucket that has videos."""

    def __init__(self, candidate: Metric, champion: Metric, replicates: int, seed: int) -> None:
        self._candidate = candidate
        self._champion = champion
        self._replicates = replicates
        self._seed = seed
        self._sizes = candidate.bucket_sizes + champion.bucket_sizes
        self.groups = int(np.count_nonzero(self._sizes))
        self.gain = direction(candidate) * (candidate.value - champion.value)

    def estimate(self, risk: float) -> Estimate:
        """The gain, with bounds that are each wrong with chance `risk`. It has none if there are too few groups."""
        empty_set = 0.5**self.groups
        if risk < empty_set:
            return Estimate(value=self.gain)
        gains = self._gains_of(self._sets())
        # A metric may be approximate on a set. The first is that of all the groups, and shows how far off it is.
        error = gains[0] - self.gain
        if self.groups <= ALL_SETS:
            rank = math.floor(risk / empty_set) - 1
        else:
            rank = math.floor((risk - empty_set) * len(gains)) - 1
            gains = gains[1:]

        ordered = np.sort(gains)
        # Beyond what the random sets can resolve, all of them must gain, and Student's t carries on into the tail.
        margin = student_margin(float(gains.std(ddof=1)), self.groups, risk) if rank < 0 else 0
        place = max(rank, 0)
        lower = min(ordered[place] - max(error, 0), self.gain - margin)
        upper = max(ordered[-1 - place] - min(error, 0), self.gain + margin)
        # Rounding errors must not turn a tie into a gain.
        return Estimate(value=self.gain, interval=(round(lower, _DECIMALS), round(upper, _DECIMALS)))

    def _sets(self) -> np.ndarray:
        """[sets, BUCKETS], 1 for each bucket that is in a set. No set is empty, and the first has every group."""
        if self.groups <= ALL_SETS:
            numbers = np.arange(2**self.groups - 1, 0, -1)
            members = numbers[:, None] >> np.arange(self.groups) & 1
        else:
            drawn = np.random.default_rng(self._seed).integers(0, 2, (self._replicates, self.groups))
            members = np.vstack([np.ones(self.groups, int), drawn[drawn.any(axis=1)]])
        sets = np.zeros((len(members), BUCKETS), np.float32)
        sets[:, self._sizes > 0] = members
        return sets

    def _gains_of(self, sets: np.ndarray) -> np.ndarray:
        """[sets], the candidate's gain on each set of groups."""
        sign = direction(self._candidate)
        pooled = self._candidate.pooled_with(self._champion) if self.groups <= FEW_GROUPS else None
        if pooled is None:
            return sign * (self._candidate.resample(sets) - self._champion.resample(sets))

        # A few groups may not have a metric of their own, as when they are all of one class. So a set's gain is
        # what the whole gain loses when the two models swap their answers on it. For a mean, that is the same.
        others = 1 - sets
        candidate = pooled.resample(np.hstack([others, sets]))
        champion = pooled.resample(np.hstack([sets, others]))
        swapped = sign * (candidate - champion)
        unswapped = -swapped[0]
        shares = sets @ self._sizes / self._sizes.sum()
        return (unswapped - swapped) / (2 * shares)
