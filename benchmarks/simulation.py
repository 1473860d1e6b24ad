"""Test videos and models of known quality, without training anything."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from filmgate.data.vocabulary import Entity, Vocabulary
from filmgate.metrics import Ranking

_BATCH = 4096
# The share of a model's noise that comes from the video, and is the same for every model.
_SHARED = 0.8


@dataclass(frozen=True)
class Videos:
    """About three labels a video, from classes whose frequencies follow Zipf's law, as YouTube-8M's do."""

    labels: np.ndarray
    hashes: np.ndarray
    frequencies: np.ndarray
    seed: int

    @classmethod
    def draw(cls, count: int, num_classes: int, seed: int) -> Self:
        rng = np.random.default_rng([0, seed])
        frequencies = 1 / np.arange(2, num_classes + 2)
        frequencies /= frequencies.sum()
        labels = np.sort(rng.choice(num_classes, (count, 5), p=frequencies), axis=1)
        labels[:, 1:][labels[:, 1:] == labels[:, :-1]] = -1
        labels[rng.random(labels.shape) < 0.35] = -1
        # A split is a narrow range of the hash.
        return cls(labels, rng.integers(0, 2**64 // 20, count, np.uint64), frequencies, seed)

    @property
    def class_counts(self) -> np.ndarray:
        """As a training set of the same source would have them."""
        return (self.frequencies * 1e7).astype(np.int64)

    @property
    def batch_starts(self) -> range:
        return range(0, max(len(self.labels), 1), _BATCH)

    def scores(self, skill: float | np.ndarray, model: int, start: int = 0) -> np.ndarray:
        """One batch. `skill`, for all classes or for each, is how far a true class stands out of the noise.

        Two values of `model` with the same skill give different scores of equal true quality.
        """
        labels = self.labels[start : start + _BATCH]
        shape = len(labels), len(self.frequencies)
        signal = np.random.default_rng([1, self.seed, start]).standard_normal(shape, np.float32)
        own = np.random.default_rng([2, self.seed, start, model]).standard_normal(shape, np.float32)
        signal = _SHARED**0.5 * signal + (1 - _SHARED) ** 0.5 * own
        rows, columns = np.nonzero(labels >= 0)
        true = labels[rows, columns]
        signal[rows, true] += np.broadcast_to(skill, shape[1])[true]
        return expit(3 * (signal - 1.5) + np.log(3 * self.frequencies, dtype=np.float32))

    def ranked_by(self, skill: float | np.ndarray, model: int) -> Ranking:
        return Ranking.concatenate(
            [
                Ranking.of(self.scores(skill, model, start), self.labels[start : start + _BATCH])
                for start in self.batch_starts
            ]
        )


def vocabulary(num_classes: int, verticals: int) -> Vocabulary:
    classes = (Entity(name=f"Topic {at}", verticals=(f"Vertical {at % verticals}",)) for at in range(num_classes))
    return Vocabulary(classes=tuple(classes))
