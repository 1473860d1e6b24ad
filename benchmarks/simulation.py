"""Test videos and models of known quality, without training anything."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from filmgate.data.vocabulary import Entity, Vocabulary
from filmgate.metrics import Ranking

_BATCH = 4096
# The share of a model's noise that comes from the video, and is the same for every model.
_SHARED_NOISE = 0.8


@dataclass(frozen=True)
class Videos:
    """About three labels a video, from classes whose frequencies follow Zipf's law, as YouTube-8M's do."""

    labels: np.ndarray
    """[videos, 5] class ids, with -1 in the unused places."""
    hashes: np.ndarray
    """[videos] the hash of each video."""
    frequencies: np.ndarray
    """[classes] each class's share of all labels."""
    seed: int

    @classmethod
    def draw(cls, count: int, num_classes: int, seed: int) -> Self:
        """Draws `count` videos with random labels."""
        rng = np.random.default_rng([0, seed])
        frequencies = 1 / np.arange(2, num_classes + 2)
        frequencies /= frequencies.sum()
        labels = np.sort(rng.choice(num_classes, (count, 5), p=frequencies), axis=1)
        repeats = labels[:, 1:] == labels[:, :-1]
        labels[:, 1:][repeats] = -1
        labels[rng.random(labels.shape) < 0.35] = -1
        # A split is a narrow range of the hash.
        hashes = rng.integers(0, 2**64 // 20, count, np.uint64)
        return cls(labels, hashes, frequencies, seed)

    @property
    def class_counts(self) -> np.ndarray:
        """[classes] the videos of each class in a training set from the same source."""
        return (self.frequencies * 1e7).astype(np.int64)

    @property
    def batch_starts(self) -> range:
        """The first video of each batch, as `scores` takes it."""
        return range(0, max(len(self.labels), 1), _BATCH)

    def scores(self, skill: float | np.ndarray, model: int, start: int = 0) -> np.ndarray:
        """[videos, classes] a model's scores for the batch that begins at video `start`.

        `skill`, for all classes or for each, is how far a true class stands out of the noise.
        Two values of `model` with the same skill give different scores of equal true quality.
        """
        labels = self.labels[start : start + _BATCH]
        classes = len(self.frequencies)
        shape = (len(labels), classes)
        video_noise = np.random.default_rng([1, self.seed, start]).standard_normal(shape, np.float32)
        model_noise = np.random.default_rng([2, self.seed, start, model]).standard_normal(shape, np.float32)
        signal = _SHARED_NOISE**0.5 * video_noise + (1 - _SHARED_NOISE) ** 0.5 * model_noise
        rows, columns = np.nonzero(labels >= 0)
        true_classes = labels[rows, columns]
        signal[rows, true_classes] += np.broadcast_to(skill, classes)[true_classes]
        log_prior = np.log(3 * self.frequencies, dtype=np.float32)
        return expit(3 * (signal - 1.5) + log_prior)

    def ranked_by(self, skill: float | np.ndarray, model: int) -> Ranking:
        """The ranking of all the videos by one model. The arguments are as in `scores`."""
        rankings = []
        for start in self.batch_starts:
            rankings.append(Ranking.of(self.scores(skill, model, start), self.labels[start : start + _BATCH]))
        return Ranking.concatenate(rankings)


def vocabulary(num_classes: int, verticals: int) -> Vocabulary:
    """Classes named `Topic N`, dealt in turn among so many verticals."""
    classes = []
    for number in range(num_classes):
        classes.append(Entity(name=f"Topic {number}", verticals=(f"Vertical {number % verticals}",)))
    return Vocabulary(classes=tuple(classes))
