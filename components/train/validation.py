"""Scores the validate split after each epoch, each worker taking a share."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from filmgate.components.train.engines import Engine
from filmgate.runs.manifests import DENSITY, Epoch
from filmgate.tasks.judging import Evaluator, Scorer, joined


def evaluate_on_workers(engine: Engine, evaluator: Evaluator, scorers: Sequence[Scorer]) -> list[Any]:
    """`evaluator.evaluate`, with the videos shared among the workers. Every worker gets the whole result."""
    own = evaluator.share(engine.cluster.index, engine.cluster.size).evaluate(scorers)
    return joined([share for share in map(pickle.loads, engine.exchange(pickle.dumps(own))) if share])


@dataclass(frozen=True)
class Validator:
    engine: Engine
    model: keras.Model
    """A float32 copy of the model in training, outside any distribution, so workers need not keep in step."""
    scorer: Scorer
    evaluators: Sequence[Evaluator]
    deciding: tuple[str, str]
    """The names of the loss and the metric that pick the best epoch."""
    keeps_last: bool = False

    def __call__(self, weights: Sequence[np.ndarray]) -> dict[str, float]:
        """The deciding loss and metric first, if the validate split gives them."""
        self.model.set_weights(weights)
        results = [
            evaluate_on_workers(self.engine, evaluator, [self.scorer])[0]
            for evaluator in self.evaluators
            if len(evaluator.videos)
        ]
        metrics = {name: value for result in results for name, value in result.metrics().items()}
        if coefficients := [np.asarray(layer.coefficients()) for layer in self.model.lookups]:
            metrics[DENSITY] = sum(map(np.count_nonzero, coefficients)) / sum(map(np.size, coefficients))
        return {name: metrics[name] for name in self.deciding if name in metrics} | metrics

    def rank(self, epoch: Epoch) -> tuple[float, ...]:
        """Higher is better: the metric, then the loss. With nothing to validate on, the later epoch."""
        loss, metric = self.deciding
        if self.keeps_last or metric not in epoch.validation:
            return (epoch.epoch,)
        return epoch.validation[metric], -epoch.validation[loss]
