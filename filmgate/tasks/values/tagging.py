"""Values as scores and tags: a binary output that reaches its threshold, and the likeliest category."""

import numpy as np

from filmgate.registry import StoredModel
from filmgate.tasks.prediction import Predictor
from filmgate.tasks.values import ValueTask


class ValuePredictor(Predictor[ValueTask]):
    """A column of scores for each number, for each binary output, and for each category of a category output."""

    def __init__(self, task: ValueTask, model: StoredModel) -> None:
        super().__init__(task, model)
        self.names = []
        self._category_columns: list[slice] = []
        thresholds: list[float] = []
        for name, output in task.outputs.items():
            categories = task.fields.summaries[name].categories
            if not categories:
                self.names.append(name)
                thresholds.append(model.thresholds.of(name, 1)[0] if output.type == "binary" else np.nan)
                continue
            first = len(self.names)
            self._category_columns.append(slice(first, first + len(categories)))
            prefix = "" if len(task.fields.outputs) == 1 else f"{name}: "
            self.names += [prefix + category for category in categories]
            thresholds += [0] * len(categories)
        self.thresholds = np.array(thresholds, float)

    def chosen(self, scores: np.ndarray, top_k: int | None) -> np.ndarray:
        """Without `top_k`, a category output has one tag: its likeliest category."""
        chosen = super().chosen(scores, top_k)
        if top_k:
            return chosen
        for columns in self._category_columns:
            likeliest = scores[:, columns].argmax(axis=1)
            chosen[:, columns] = likeliest[:, None] == np.arange(columns.stop - columns.start)
        return chosen
