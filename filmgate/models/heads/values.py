"""Heads that give one value a video, after Ludwig (Molino, Dudin and Miryala, 2019).

A video with no true value has weight 0. Targets are kept multiplied by their weight, so that mixup's blend of
a known value and a gap is that value, at a lower weight.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from filmgate.data import FieldSummary
from filmgate.models.heads.base import Head
from filmgate.models.linear import Linear
from filmgate.models.norm import LayerOptions
from filmgate.models.padding import Tensor


class _ValueHead(Head):
    def __init__(self, field: str, config: Any, summary: FieldSummary, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.field, self.config, self.summary = field, config, summary
        self.classes = max(1, len(summary.categories))
        self.dense = Linear(self.classes, options.lookup)

    def initialize(self, frequencies: np.ndarray) -> None:
        self.dense.start_at_zero()

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return ops.cast(self.dense(x), "float32")

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        gap = ops.isnan(batch[self.field])
        return {"weighted": ops.where(gap, 0.0, self._scaled(batch[self.field])), "weight": ops.where(gap, 0.0, 1.0)}

    def _scaled(self, values: Tensor) -> Tensor:
        return values


class NumericalHead(_ValueHead):
    """Learns z-scores, so that a loss weight means the same in any unit, and predicts in the field's own."""

    def _scaled(self, values: Tensor) -> Tensor:
        return (values - self.summary.mean) / self.summary.spread

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        error = raw[:, 0] - targets["weighted"] / ops.maximum(targets["weight"], 1e-9)
        return targets["weight"] * (ops.square(error) if self.config.loss == "mse" else ops.abs(error))

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {self.field: raw[:, 0] * self.summary.spread + self.summary.mean}


class BinaryHead(_ValueHead):
    """(1 − r) l + r/2 + c (log 2 − H)/log 2, with l = −[w y log p + (1 − y) log(1 − p)] and H the entropy of p."""

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        config, logit, true, weight = self.config, raw[:, 0], targets["weighted"], targets["weight"]
        if_true, if_false, p = ops.softplus(-logit), ops.softplus(logit), ops.sigmoid(logit)
        loss = config.positive_class_weight * true * if_true + (weight - true) * if_false
        confidence = 1 - (p * if_true + (1 - p) * if_false) / math.log(2)
        extra = config.robust_lambda / 2 + config.confidence_penalty * confidence
        return (1 - config.robust_lambda) * loss + weight * extra

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {self.field: ops.sigmoid(raw[:, 0])}


class CategoryHead(_ValueHead):
    """A softmax over the categories of the train split."""

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        places = ops.arange(len(self.summary.categories), dtype="int32")
        return {"weighted": ops.cast(ops.equal(batch[self.field][:, None], places), "float32")}

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        return -ops.sum(targets["weighted"] * ops.log_softmax(raw), axis=-1)

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {self.field: ops.softmax(raw)}
