"""Intervals from paired half-samples of the test videos, drawn by id-hash bucket."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
from scipy.special import stdtrit

from filmgate.data import BUCKETS
from filmgate.metrics.estimate import Estimate

RISK = 0.05


class Metric(Protocol):
    """One model's result on one metric: all that the gate knows of a metric."""

    @property
    def value(self) -> float:
        """The exact value on the test videos."""

    @property
    def higher_is_better(self) -> bool: ...

    def resample(self, weights: np.ndarray) -> np.ndarray:
        """[R] values, where row r of [R, BUCKETS] weights says how often each bucket's videos count.

        They may be approximate: only their spread is used.
        """


def effective_groups(groups: np.ndarray) -> float:
    """Kish's number of equal groups that would vary as much as these, given each video's group."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / max(1, np.square(sizes).sum()))


def direction(metric: Metric) -> int:
    return 1 if metric.higher_is_better else -1


class Resampler:
    """Applies the same half-samples to every metric, which is what pairs two models.

    A random half, drawn without replacement, varies about the whole as the whole does about the truth.
    Drawing with replacement would understate how much a class with one positive moves mAP.
    """

    def __init__(self, replicates: int, seed: int, groups: float = BUCKETS) -> None:
        """`groups` is how many independent groups the test videos amount to."""
        self._groups = min(groups, BUCKETS)
        halves = np.tile(np.arange(BUCKETS) % 2 * 2, (replicates, 1))
        halves = np.random.default_rng(seed).permuted(halves, axis=1)
        # The first row is the whole test set, to show how far a metric's approximation is off.
        self._weights = np.vstack([np.ones(BUCKETS), halves]).astype(np.float32)

    def values(self, metric: Metric) -> np.ndarray:
        """A metric on the whole, and then on each half-sample."""
        return metric.resample(self._weights)

    def estimate(self, metric: Metric, videos: int) -> Estimate:
        return _bounded(metric.value, metric.resample(self._weights), min(videos, self._groups), RISK)

    def compare(
        self, candidate: Metric, champion: Metric, videos: int, risk: float = RISK
    ) -> tuple[Estimate, Estimate, Estimate]:
        """The candidate, the champion, and the gain, each of whose bounds is wrong with chance `risk`."""
        ours, theirs = candidate.resample(self._weights), champion.resample(self._weights)
        sign, groups = direction(candidate), min(videos, self._groups)
        return (
            _bounded(candidate.value, ours, groups, RISK),
            _bounded(champion.value, theirs, groups, RISK),
            _bounded(sign * (candidate.value - champion.value), sign * (ours - theirs), groups, risk),
        )


def _bounded(value: float, values: np.ndarray, groups: float, risk: float) -> Estimate:
    # A difference too fine for the approximation to see has no spread, and must not pass as certain.
    error = np.hypot(values[1:].std(ddof=1), values[0] - value)
    # Student's t reaches the far tails that many slices call for; percentiles would need far more replicates.
    margin = error * stdtrit(max(groups - 1, 1), 1 - risk)
    return Estimate(value=value, interval=(value - margin, value + margin))


@dataclass(frozen=True)
class SliceScore:
    name: str
    videos: int
    """Test videos with a label in the slice."""
    metric: Metric


@dataclass(frozen=True)
class Scores:
    videos: int
    metrics: dict[str, Metric]
    slices: Sequence[SliceScore] = ()
    sizes: dict[str, int] = field(default_factory=dict)
    """The number of videos for each metric that does not count them all."""

    @classmethod
    def of_output(cls, name: str, videos: int, metrics: Mapping[str, Metric]) -> Self:
        return cls(videos, {f"{name}/{key}": metric for key, metric in metrics.items()})

    @classmethod
    def together(cls, cards: Sequence["Scores"]) -> Self:
        metrics = {name: metric for card in cards for name, metric in card.metrics.items()}
        sizes = {name: card.size(name) for card in cards for name in card.metrics}
        slices = [each for card in cards for each in card.slices]
        return cls(max((card.videos for card in cards), default=0), metrics, slices, sizes)

    def finite(self) -> Self:
        """Without the metrics that predictions of NaN have spoilt."""
        return replace(self, metrics={name: each for name, each in self.metrics.items() if np.isfinite(each.value)})

    def size(self, metric: str) -> int:
        return self.sizes.get(metric, self.videos) if metric in self.metrics else 0
