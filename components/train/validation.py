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
    own_share = evaluator.share(engine.cluster.index, engine.cluster.size).evaluate(scorers)
    shares = [pickle.loads(message) for message in engine.exchange(pickle.dumps(own_share))]
    return joined([share for share in shares if share])


@dataclass(frozen=True)
class Validator:
    """Scores an epoch's weights on the validate split, and ranks the epochs."""

    engine: Engine
    model: keras.Model
    """A float32 copy of the model in training, outside any distribution, so workers need not keep in step."""
    scorer: Scorer
    evaluators: Sequence[Evaluator]
    loss: str
    metric: str
    """The name of the figure that picks the best epoch. `loss` names the one that breaks its ties."""
    keeps_last: bool = False

    def __call__(self, weights: Sequence[np.ndarray]) -> dict[str, float]:
        """The figures of these weights, by name. `loss` and `metric` come first, if the validate split gives them."""
        self.model.set_weights(weights)
        figures: dict[str, float] = {}
        for evaluator in self.evaluators:
            if len(evaluator.videos):
                (result,) = evaluate_on_workers(self.engine, evaluator, [self.scorer])
                figures |= result.metrics()
        coefficients = [np.asarray(layer.coefficients()) for layer in self.model.lookups]
        if coefficients:
            figures[DENSITY] = sum(map(np.count_nonzero, coefficients)) / sum(map(np.size, coefficients))
        first = {name: figures[name] for name in (self.loss, self.metric) if name in figures}
        return first | figures

    def rank(self, epoch: Epoch) -> tuple[float, ...]:
        """A key that is higher for a better epoch: by the metric, then the loss. With nothing to go by, the later."""
        if self.keeps_last or self.metric not in epoch.validation:
            return (epoch.epoch,)
        return epoch.validation[self.metric], -epoch.validation[self.loss]
