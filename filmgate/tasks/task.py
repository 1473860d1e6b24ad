"""What the stages ask of a task. Config checks import this, so the heavier parts are imported on demand."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar, cast

import numpy as np

from filmgate.config import Config, OutputConfig, Split
from filmgate.data import Fields, Video

if TYPE_CHECKING:
    from filmgate.data.store import DatasetReader, Videos
    from filmgate.data.vocabulary import Vocabulary
    from filmgate.registry import ModelCard, StoredModel
    from filmgate.tasks.judging import Evaluator, Scorer
    from filmgate.tasks.prediction import Predictor
    from filmgate.tasks.training import TaskTraining

C = TypeVar("C", bound=OutputConfig)
Column = Callable[[Sequence[str], Mapping[str, np.ndarray]], list[str]]
"""From a batch's video ids and the export's outputs to a cell for each video."""


class Task(ABC, Generic[C]):
    """All of one model's outputs of one kind."""

    types: ClassVar[tuple[str, ...]]
    """The `type` of each output that the task has."""
    titles: ClassVar[Mapping[str, str]] = {}
    """How people write its metrics' names."""
    explanations: ClassVar[Mapping[str, str]] = {}
    """A line on what each metric means, by its name without the output's."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self.outputs = {name: cast(C, output) for name, output in fields.outputs.items() if output.type in self.types}

    def metrics(self) -> list[str]:
        """The names of the metrics that the gate can use. The first is the main one."""
        return [metric for name, output in self.outputs.items() for metric in output.metric_names(name)]

    def check_data(self, config: Config, train: Videos, ratings: Mapping[Split, int]) -> None:
        """Raises an `InputError` if the data lacks what the task needs. `ratings` counts each split's ratings."""

    def notices(self, train: Videos) -> list[str]:
        """Sentences on what looks wrong in the data, but can be trained on."""
        return []

    def classes(self, vocabulary: Vocabulary) -> dict[str, tuple[str, ...]]:
        """The class or category names, by id, of each output that has some."""
        classes = {}
        for name in self.outputs:
            summary = self.fields.summaries.get(name)
            if summary is not None and summary.categories:
                classes[name] = summary.categories
        return classes

    def untrained(self, card: ModelCard) -> dict[str, tuple[str, ...]]:
        """For each output, those of the classes taken from the data that no training video has."""
        return {name: summary.untrained for name, summary in self.fields.summaries.items() if name in self.outputs}

    def difference(self, vocabulary: Vocabulary, champion: ModelCard) -> str | None:
        """Why an output that the champion also has means something else in this model; None if none does."""
        champion_classes = type(self)(champion.fields).classes(champion.vocabulary)
        for output, classes in self.classes(vocabulary).items():
            for class_id, name in enumerate(champion_classes.get(output, ())):
                if class_id < len(classes) and classes[class_id] == name:
                    continue
                if name in classes:
                    return f"the class {name!r} of {output} has moved from id {class_id} to {classes.index(name)}"
                return f"the class {name!r} of {output} is lost"
        return None

    def warm_start_obstacle(self, vocabulary: Vocabulary, champion: ModelCard) -> str | None:
        """Why the champion's heads cannot be trained on; None if they can."""
        return self.difference(vocabulary, champion)

    @abstractmethod
    def training(self) -> TaskTraining:
        """The task's part in training and in the export, which needs Keras."""

    @abstractmethod
    def evaluators(self, data: DatasetReader, videos: Videos) -> Sequence[Evaluator]:
        """What scores a model on these held-out videos, in validation and at the gate."""

    def predictor(self, model: StoredModel) -> Predictor:
        """What gives a stored model's named scores and tags."""
        from filmgate.tasks.prediction import Predictor

        return Predictor(self, model)

    def columns(self, top_k: int | None) -> dict[str, Column]:
        """Its columns in Kaggle's file of predictions, by header."""
        return {}

    def write_predictions(self, scorer: Scorer, videos: Iterable[Video], output: str) -> int:
        """For a task with a format of its own in place of Kaggle's: writes it, and returns the number of videos."""
        return 0
