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
        self.field = field
        self.config = config
        self.summary = summary
        self.classes = max(1, len(summary.categories))
        self.dense = Linear(self.classes, options.lookup)

    def initialize(self, frequencies: np.ndarray) -> None:
        self.dense.start_at_zero()

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return ops.cast(self.dense(x), "float32")

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        values = batch[self.field]
        is_gap = ops.isnan(values)
        return {"weighted": ops.where(is_gap, 0.0, self._scaled(values)), "weight": ops.where(is_gap, 0.0, 1.0)}

    def _scaled(self, values: Tensor) -> Tensor:
        return values


class NumericalHead(_ValueHead):
    """Regression. It learns z-scores, so that a loss weight means the same in any unit, and predicts in the field's."""

    def _scaled(self, values: Tensor) -> Tensor:
        return (values - self.summary.mean) / self.summary.spread

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        truth = targets["weighted"] / ops.maximum(targets["weight"], 1e-9)
        error = raw[:, 0] - truth
        loss = ops.square(error) if self.config.loss == "mse" else ops.abs(error)
        return targets["weight"] * loss

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {self.field: raw[:, 0] * self.summary.spread + self.summary.mean}


class BinaryHead(_ValueHead):
    """A probability p of yes or no. Its loss is (1 − r) l + r/2 + c (log 2 − H)/log 2.

    l = −[w y log p + (1 − y) log(1 − p)], and H is the entropy of p. w is the output's `positive_class_weight`, r its
    `robust_lambda`, and c its `confidence_penalty`.
    """

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        config = self.config
        logit = raw[:, 0]
        truth = targets["weighted"]
        weight = targets["weight"]
        if_true = ops.softplus(-logit)
        if_false = ops.softplus(logit)
        p = ops.sigmoid(logit)
        cross_entropy = config.positive_class_weight * truth * if_true + (weight - truth) * if_false
        entropy = p * if_true + (1 - p) * if_false
        confidence = 1 - entropy / math.log(2)
        extra = config.robust_lambda / 2 + config.confidence_penalty * confidence
        return (1 - config.robust_lambda) * cross_entropy + weight * extra

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {self.field: ops.sigmoid(raw[:, 0])}


class CategoryHead(_ValueHead):
    """A softmax over the categories of the train split."""

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        ids = ops.arange(len(self.summary.categories), dtype="int32")
        one_hot = ops.equal(batch[self.field][:, None], ids)  # a gap matches no id
        return {"weighted": ops.cast(one_hot, "float32")}

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        return -ops.sum(targets["weighted"] * ops.log_softmax(raw), axis=-1)

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {self.field: ops.softmax(raw)}
