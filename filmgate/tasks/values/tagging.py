"""Values as scores and tags: a truth that reaches its threshold, and the likeliest category."""

import numpy as np

from filmgate.registry import StoredModel
from filmgate.tasks.prediction import Predictor
from filmgate.tasks.values import ValueTask


class ValuePredictor(Predictor[ValueTask]):
    def __init__(self, task: ValueTask, model: StoredModel) -> None:
        super().__init__(task, model)
        self.names, self._choices, thresholds = [], list[slice](), list[float]()
        for name, output in task.outputs.items():
            if categories := task.fields.summaries[name].categories:
                self._choices.append(slice(len(self.names), len(self.names) + len(categories)))
                self.names += categories if len(task.fields.outputs) == 1 else [f"{name}: {x}" for x in categories]
                thresholds += [0] * len(categories)
            else:
                self.names.append(name)
                thresholds.append(model.thresholds.of(name, 1)[0] if output.type == "binary" else np.nan)
        self.thresholds = np.array(thresholds, float)

    def chosen(self, scores: np.ndarray, top_k: int | None) -> np.ndarray:
        chosen = super().chosen(scores, top_k)
        for columns in () if top_k else self._choices:
            chosen[:, columns] = scores[:, columns].argmax(axis=1)[:, None] == np.arange(columns.stop - columns.start)
        return chosen
