"""Scoring a model on held-out videos. Validation and the gate use the same evaluators."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from filmgate.data import Fields, VideoBatch
from filmgate.data.store import DatasetReader, Store, Videos
from filmgate.metrics.resampling import Scores
from filmgate.registry import ModelCard, StoredModel
from filmgate.registry.thresholds import OutputThresholds
from filmgate.tasks import tasks_of


class Scorer(Protocol):
    """A Keras model or an export."""

    @property
    def fields(self) -> Fields: ...

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        """Every head's predictions, by name."""

    def call(self, signature: str, clips: VideoBatch, **own: np.ndarray) -> dict[str, np.ndarray]:
        """The outputs of a signature that a task has added."""


class Results(Protocol):
    """One model's results on some videos."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self: ...

    def metrics(self) -> dict[str, float]:
        """The metrics, and a mean loss for each output, which is finite only if all its predictions were."""


Thumbnails = Callable[[Videos], list[str]]
"""A picture of each video as a data URI, or "" where there is none."""


@dataclass(frozen=True)
class Review:
    """A look at single videos and classes."""

    section: Markup = field(default_factory=Markup)
    tables: dict[str, pa.Table] = field(default_factory=dict)
    """Each is saved beside the report, as NAME.csv."""


R = TypeVar("R", bound=Results)


@dataclass(frozen=True)
class Evaluator(ABC, Generic[R]):
    data: DatasetReader
    videos: Videos
    classes: Mapping[str, range] = field(default_factory=dict, kw_only=True)
    """For each output that it names, the only class ids that count."""

    @property
    def store(self) -> Store:
        return self.data.whole_videos

    def evaluate(self, scorers: Sequence[Scorer]) -> list[R]:
        """Each scorer's results, on at least one video. The frames are read once."""
        return joined([[self.evaluate_batch(scorer, *batch) for scorer in scorers] for batch in self.batches()])

    def batches(self) -> Iterator[tuple[Videos, VideoBatch]]:
        for batch in self.store.batches(self.store.view(self.videos)):
            yield batch, VideoBatch(self.store.whole(batch), batch.frames, batch.fields)

    def share(self, worker: int, workers: int) -> Self:
        return replace(self, videos=self.videos[np.array_split(np.arange(len(self.videos)), workers)[worker]])

    @abstractmethod
    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> R: ...

    @abstractmethod
    def scores(self, results: R, scorer: Scorer, card: ModelCard) -> Scores:
        """One scorer's results as metrics that the gate can resample. `card` is the candidate's."""

    @abstractmethod
    def baseline(self, results: R, card: ModelCard) -> Scores:
        """The scores of giving each of the same videos the train split's usual answer."""

    def report(self, results: Sequence[R], candidate: Scorer, card: ModelCard) -> Markup:
        """Sections of the report, from the candidate's results and then the champion's, if it was scored."""
        return Markup()

    def review(self, results: Sequence[R], candidate: Scorer, model: StoredModel, thumbnails: Thumbnails) -> Review:
        """The candidate's mistakes, from the same results."""
        return Review()

    def thresholds(self, scorer: Scorer, precision: float | None) -> dict[str, OutputThresholds]:
        """For each output whose tags need thresholds, those that suit these videos."""
        return {}


def evaluators_for(fields: Fields, data: DatasetReader, videos: Videos) -> list[Evaluator]:
    """The evaluators of a model's tasks, less those for which none of the videos has a true value."""
    return [each for task in tasks_of(fields) for each in task.evaluators(data, videos) if len(each.videos)]


def joined(pieces: Sequence[Sequence[R]]) -> list[R]:
    """From [piece][scorer] results, each scorer's results over all the pieces."""
    return [type(parts[0]).concatenate(parts) for parts in zip(*pieces, strict=True)]
