"""The Keras side of a task: its targets, its examples, and its share of the export."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import keras
import numpy as np

from filmgate.config import TrainConfig
from filmgate.data import Fields, Layout, VideoBatch
from filmgate.data.feed import Batch, Examples
from filmgate.data.store import DatasetReader, Videos
from filmgate.tasks import tasks_of
from filmgate.tasks.judging import Evaluator, Scorer
from filmgate.tasks.task import Task

if TYPE_CHECKING:
    from filmgate.models import VideoModel
    from filmgate.tasks.scorer import KerasScorer

T = TypeVar("T", bound=Task)
Tensors = dict[str, Any]
Evaluate = Callable[[Evaluator, Sequence[Scorer]], list[Any]]


@dataclass(frozen=True)
class FineTuning:
    """A second phase of training, on a copy of the model."""

    description: str
    examples: Examples
    epochs: int
    learning_rate: float | None
    wrap: Callable[[VideoModel], keras.Model]
    """Makes the model to train from that copy. Its `fit_loss` gives the loss of a batch."""
    evaluator: Evaluator
    metric: str
    loss: str
    """The evaluator's figures that pick the best epoch."""


class Signature(ABC):
    """A signature that a task adds to the export. It takes a video's tensors, and some of its own."""

    inputs: ClassVar[Mapping[str, keras.InputSpec]]

    def suits(self, layout: Layout) -> bool:
        return True

    @abstractmethod
    def graph(self, model: VideoModel, tuned: Any, video: Tensors, own: Tensors) -> Tensors:
        """What the export computes."""

    @abstractmethod
    def run(self, scorer: KerasScorer, clips: VideoBatch, own: Batch) -> Batch:
        """The same from Keras models on any back end, for validation and to check the export against."""

    @abstractmethod
    def probe(self, clips: VideoBatch) -> Batch:
        """Values of its own inputs with which to make that check."""


class TaskTraining(Generic[T]):
    signatures: ClassVar[Mapping[str, Signature]] = {}

    def __init__(self, task: T) -> None:
        self.task = task

    def targets(self, train: Videos, classes: int) -> Callable[[Videos], Batch]:
        """A function from some of the training videos to the arrays that the heads' `targets` read.

        `classes` is how many the label head has.
        """
        return lambda videos: {name: videos.fields[name] for name in self.task.outputs if name in videos.fields}

    def examples(self, data: DatasetReader, train: Videos) -> Examples | None:
        """What to train on in place of whole videos, if anything."""
        return None

    def fine_tuning(
        self, config: TrainConfig, data: DatasetReader, train: Videos, trained: Scorer, evaluate: Evaluate
    ) -> FineTuning | None:
        return None

    def for_records(self, outputs: Tensors) -> Tensors:
        """The outputs of the signature that takes records, from those of the one that takes tensors."""
        return outputs

    def export_errors(self, expected: Batch, found: Batch) -> Iterator[np.ndarray]:
        """How far one signature's outputs are from the Keras model's, on a scale where 1e-4 is negligible."""
        return (found[key] - expected[key] for key in expected if key.partition("/")[0] in self.task.outputs)


def signatures_of(fields: Fields) -> dict[str, Signature]:
    return {name: each for task in tasks_of(fields) for name, each in task.training().signatures.items()}
