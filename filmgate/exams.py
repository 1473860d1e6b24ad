"""Held-out videos put to a model. Validation and the gate set the same exams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from filmgate.metrics import Ranking
from filmgate.metrics.segments import RatedScores
from filmgate.store.index import Videos
from filmgate.store.ratings import Ratings
from filmgate.store.reader import Store

_TINY = 1e-7


class Scorer(Protocol):
    """A Keras model or an export, given raw, padded `frames` [videos, time, width]."""

    def scores(self, frames: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """[videos, classes]"""

    def segment_scores(self, frames: np.ndarray, lengths: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """[segments, classes], where each of `segments` is (video, start, length)."""


@dataclass(frozen=True)
class LabelResults:
    ranking: Ranking
    loss: float
    """Summed over videos and classes. It is finite if and only if every score was."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(Ranking.concatenate([part.ranking for part in parts]), sum(part.loss for part in parts))

    def metrics(self) -> dict[str, float]:
        return {"loss": self.loss / len(self.ranking), **self.ranking.metrics()}


@dataclass(frozen=True)
class SegmentResults:
    rated: RatedScores
    hashes: np.ndarray
    """The id hash of each row's video."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        hashes = np.concatenate([np.zeros(0, np.uint64), *(part.hashes for part in parts)])
        return cls(RatedScores.concatenate([part.rated for part in parts]), hashes)

    @property
    def loss(self) -> float:
        right = np.where(self.rated.positive, self.rated.score, 1 - self.rated.score)
        return float(-np.log(np.maximum(right, _TINY)).sum(dtype=np.float64))

    def metrics(self) -> dict[str, float]:
        metrics = self.rated.metrics()
        return {"segment_loss": self.loss / len(self.rated)} | {k: metrics[k] for k in ("segment_map", "segment_gap")}


@dataclass(frozen=True)
class LabelExam:
    """Which classes does each video have?"""

    store: Store
    videos: Videos
    classes: int
    top_k: int = 20

    def mark(self, scorers: Sequence[Scorer]) -> list[LabelResults]:
        """Each scorer's results. The frames are read once."""
        nothing = LabelResults(
            Ranking.of(np.zeros((0, self.classes), np.float32), np.zeros((0, 0), int), self.top_k), 0
        )
        results = [[nothing] for _ in scorers]
        for batch in self.store.batches(self.store.view(self.videos)):
            frames, labels = self.store.whole(batch), batch.label_ids()
            for scorer, parts in zip(scorers, results, strict=True):
                scores = scorer.scores(frames, batch.frames)
                parts.append(LabelResults(Ranking.of(scores, labels, self.top_k), _cross_entropy(scores, labels)))
        return [LabelResults.concatenate(parts) for parts in results]


@dataclass(frozen=True)
class SegmentExam:
    """Is each rated class in its segment?"""

    store: Store
    videos: Videos
    """Videos that have ratings."""
    ratings: Ratings

    def mark(self, scorers: Sequence[Scorer]) -> list[SegmentResults]:
        results: list[list[SegmentResults]] = [[] for _ in scorers]
        for batch, frames in self.batches():
            ratings, owner = self.ratings.of(batch)
            places = np.stack([owner, ratings.start, ratings.length], axis=1)
            segments, segment = np.unique(places, axis=0, return_inverse=True)
            names = ratings.hash + ratings.start.astype(np.uint64)
            for scorer, parts in zip(scorers, results, strict=True):
                scores = scorer.segment_scores(frames, batch.frames, segments)[segment, ratings.label]
                parts.append(
                    SegmentResults(RatedScores(names, ratings.label, scores, ratings.score > 0.5), ratings.hash)
                )
        return [SegmentResults.concatenate(parts) for parts in results]

    def batches(self) -> Iterator[tuple[Videos, np.ndarray]]:
        return ((batch, self.store.whole(batch)) for batch in self.store.batches(self.videos))


def share_of(videos: Videos, index: int, count: int) -> Videos:
    return videos[np.array_split(np.arange(len(videos)), count)[index]]


@dataclass(frozen=True)
class WholeVideo:
    """Gives every segment its video's scores, which is what a model of segments has to beat."""

    scorer: Scorer

    def scores(self, frames: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self.scorer.scores(frames, lengths)

    def segment_scores(self, frames: np.ndarray, lengths: np.ndarray, segments: np.ndarray) -> np.ndarray:
        return self.scorer.scores(frames, lengths)[segments[:, 0]]


def _cross_entropy(scores: np.ndarray, labels: np.ndarray) -> float:
    right, (videos, places) = 1 - scores, np.nonzero(labels >= 0)
    right[videos, labels[videos, places]] = scores[videos, labels[videos, places]]
    return float(-np.log(np.maximum(right, _TINY)).sum(dtype=np.float64))
