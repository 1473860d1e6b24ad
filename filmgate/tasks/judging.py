"""What every exam has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from filmgate.data.fields import Fields, VideoBatch
from filmgate.data.store.index import Videos
from filmgate.data.store.reader import Store


class Scorer(Protocol):
    """A Keras model or an export."""

    @property
    def fields(self) -> Fields: ...

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        """Each head's predictions. Those of the label head are `scores` [videos, classes]."""

    def segment_scores(self, clips: VideoBatch, segments: np.ndarray) -> np.ndarray:
        """[segments, classes], where each of `segments` is (video, start, length)."""


class Results(Protocol):
    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self: ...

    def metrics(self) -> dict[str, float]:
        """With a mean loss for each output, which is finite only if all its predictions were."""


R = TypeVar("R", bound=Results)


@dataclass(frozen=True)
class Evaluator(ABC, Generic[R]):
    store: Store
    videos: Videos

    def evaluate(self, scorers: Sequence[Scorer]) -> list[R]:
        """Each scorer's results, on at least one video. The frames are read once."""
        evaluated = [
            [self.evaluate_batch(scorer, batch, clips) for scorer in scorers] for batch, clips in self.batches()
        ]
        return joined(evaluated)

    def batches(self) -> Iterator[tuple[Videos, VideoBatch]]:
        for batch in self.store.batches(self.store.view(self.videos)):
            yield batch, VideoBatch(self.store.whole(batch), batch.frames, batch.fields)

    def share(self, index: int, count: int) -> Self:
        return replace(self, videos=self.videos[np.array_split(np.arange(len(self.videos)), count)[index]])

    @abstractmethod
    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> R: ...


def joined(pieces: Sequence[Sequence[R]]) -> list[R]:
    """Each scorer's whole results, from every scorer's on each piece of the videos."""
    return [type(parts[0]).concatenate(parts) for parts in zip(*pieces, strict=True)]
