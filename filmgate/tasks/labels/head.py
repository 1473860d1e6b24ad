"""The head that gives each class a probability."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from filmgate.config.model import Architecture
from filmgate.models.gating import ContextGate
from filmgate.models.head import Head
from filmgate.models.linear import Linear
from filmgate.models.norm import LayerOptions
from filmgate.models.padding import Tensor

_TINY = 1e-9


class LabelHead(Head):
    """[videos, width] to float32 logits [videos, classes].

    Logistic: σ(xW + b). Mixture of M experts: Σ_m softmax(xG)_m σ(xW_m + b_m), where the softmax has one
    more gate, whose expert always says 0 (Jacobs et al., 1991).
    """

    def __init__(self, classes: int, architecture: Architecture, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        mixture = architecture.head == "moe"
        self.classes, self.count = classes, architecture.experts if mixture else 1
        self.experts = Linear(self.count * classes, options.lookup)
        self.gates = Linear((self.count + 1) * classes, options.lookup, use_bias=False) if mixture else None
        self.output_gate = ContextGate(options) if architecture.output_gate else None

    def adapt(self, frequencies: np.ndarray) -> None:
        """Starts each class at its frequency, which saves the steps that would go to learning it."""
        self.experts.bias.assign(np.tile(np.log(frequencies / (1 - frequencies)), self.count))

    def initialize(self) -> None:
        self.experts.start_at_zero()

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        logits = ops.cast(self.experts(x), "float32")
        if self.gates is None and self.output_gate is None:
            return logits
        p = ops.sigmoid(logits)
        if self.gates is not None:
            # Classes are the last axis, which is the one that hardware vectorises.
            gates = ops.reshape(ops.cast(self.gates(x), "float32"), (-1, self.count + 1, self.classes))
            p = ops.sum(ops.softmax(gates, axis=1)[:, :-1] * ops.reshape(p, (-1, self.count, self.classes)), axis=1)
        if self.output_gate is not None:
            p = self.output_gate(p, training=training)
        return ops.log(p + _TINY) - ops.log(ops.maximum(1 - p, _TINY))

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Class ids [videos, n], padded with -1, as zeros and ones [videos, classes]."""
        label_ids = batch["labels"]
        videos, most = label_ids.shape
        rows = ops.repeat(ops.arange(videos, dtype="int32"), most)
        columns = ops.reshape(label_ids, (-1,)) + 1
        table = ops.scatter(ops.stack([rows, columns], axis=1), ops.ones((videos * most,)), (videos, self.classes + 1))
        return {"truth": table[:, 1:]}

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        """Each video's cross-entropy, summed over the classes."""
        return ops.sum(ops.softplus(raw) - targets["truth"] * raw, axis=-1)

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {"scores": ops.sigmoid(raw)}
