"""Values: a number, a yes or no, or a category for each video."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from filmgate.config import OutputConfig
from filmgate.tasks.task import Column, Task

if TYPE_CHECKING:
    from filmgate.data.store import DatasetReader, Videos
    from filmgate.registry import StoredModel
    from filmgate.tasks.judging import Evaluator
    from filmgate.tasks.prediction import Predictor
    from filmgate.tasks.training import TaskTraining


class ValueTask(Task[OutputConfig]):
    """A model's numerical, binary and category outputs."""

    types = ("numerical", "binary", "category")
    explanations: ClassVar = {
        "r2": "1 if every prediction is exact, and 0 if they are no better than always guessing the mean.",
        "mse": "The mean squared error. Lower is better.",
        "mae": "How far off a prediction is, on average. Lower is better.",
        "error": "How far the predictions lean to one side, on average. Lower is better.",
        "ap": "1 if every video that is a yes scores above every one that is a no.",
        "accuracy": "The share of videos that are right, where a score over 0.5 means yes.",
        "top_1": "The share of videos whose likeliest category is right.",
        "top_5": "The share of videos whose category is among the five likeliest.",
    }

    def training(self) -> TaskTraining:
        from filmgate.tasks.values.training import ValueTraining

        return ValueTraining(self)

    def predictor(self, model: StoredModel) -> Predictor:
        from filmgate.tasks.values.tagging import ValuePredictor

        return ValuePredictor(self, model)

    def evaluators(self, data: DatasetReader, videos: Videos) -> list[Evaluator]:
        from filmgate.tasks.values.judging import ValueEvaluator

        return [ValueEvaluator(data, videos, self)]

    def columns(self, top_k: int | None) -> dict[str, Column]:
        return {name: partial(self._cells, name) for name in self.outputs}

    def _cells(self, name: str, ids: Sequence[str], outputs: Mapping[str, np.ndarray]) -> list[str]:
        """For each video: its number, the probability that a binary output is true, or its likeliest category."""
        categories = self.fields.summaries[name].categories
        if categories:
            return [categories[category] for category in outputs[name].argmax(axis=1)]
        return outputs[name].astype(str).tolist()
