"""The head that gives a score for each class of a video."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from filmgate.config import LABELS, Architecture
from filmgate.models.focal import asymmetric_loss
from filmgate.models.gating import ContextGate
from filmgate.models.heads.base import Head
from filmgate.models.linear import Linear
from filmgate.models.norm import LayerOptions
from filmgate.models.padding import Tensor

KNOWN = "labels/known"
"""In a batch, the mask of the pairs that anyone has checked."""
_TINY = 1e-9


class LabelHead(Head):
    """[videos, width] to float32 logits [videos, classes].

    Logistic: σ(xW + b). Mixture of M experts: Σ_m softmax(xG)_m σ(xW_m + b_m), where the softmax has one
    more gate, whose expert always says 0 (Jacobs et al., 1991).
    """

    def __init__(self, classes: int, architecture: Architecture, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        mixture = architecture.head == "moe"
        self.classes = classes
        self.count = architecture.experts if mixture else 1
        self.focus = (architecture.loss.positive_focus or 0, architecture.loss.negative_focus or 0)
        self.experts = Linear(self.count * classes, options.lookup)
        self.gates = Linear((self.count + 1) * classes, options.lookup, use_bias=False) if mixture else None
        self.output_gate = ContextGate(options) if architecture.output_gate else None

    def initialize(self, frequencies: np.ndarray) -> None:
        """Starts each class at its frequency, which saves the steps that would go to learning it."""
        self.experts.start_at_zero()
        self.experts.bias.assign(np.tile(np.log(frequencies / (1 - frequencies)), self.count))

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
        """`truth` [videos, classes] of zeros and ones, from the batch's class ids [videos, n], padded with -1.

        Where some pairs of a video and a class are unknown, the batch's `known` [videos, classes] is passed on. An
        unknown pair's truth is 0, so after mixup each truth is still multiplied by its pair's weight in `known`.
        """
        label_ids = batch[LABELS]
        videos, most = label_ids.shape
        rows = ops.repeat(ops.arange(videos, dtype="int32"), most)
        columns = ops.reshape(label_ids, (-1,)) + 1
        table = ops.scatter(ops.stack([rows, columns], axis=1), ops.ones((videos * most,)), (videos, self.classes + 1))
        targets = {"truth": table[:, 1:]}
        if KNOWN in batch:
            targets["known"] = ops.cast(batch[KNOWN], "float32")
        return targets

    def smoothed(self, targets: dict[str, Tensor], share: float) -> dict[str, Tensor]:
        return targets | {"truth": targets["truth"] * (1 - share) + targets.get("known", 1) * share / 2}

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        """Each video's cross-entropy, summed over the classes that are known for it."""
        if "known" in targets:
            truth = targets["truth"] / ops.maximum(targets["known"], _TINY)
            return ops.sum(targets["known"] * asymmetric_loss(raw, truth, *self.focus), axis=-1)
        if any(self.focus):
            return ops.sum(asymmetric_loss(raw, targets["truth"], *self.focus), axis=-1)
        return _cross_entropy(raw, targets["truth"])

    def taught_loss(self, raw: Tensor, teacher: Tensor, weight: float, /, **targets: Tensor) -> Tensor:
        """Against the teacher's scores it is always the plain cross-entropy, which is least where they are met."""
        return weight * _cross_entropy(raw, ops.sigmoid(teacher)) + (1 - weight) * self.loss(raw, **targets)

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {"scores": ops.sigmoid(raw)}


@ops.custom_gradient
def _cross_entropy(logits: Tensor, truth: Tensor) -> Any:
    """Σ softplus(x) − y x. One sigmoid gives it and its gradient, which saves a tenth of a CPU's step."""
    scores = ops.sigmoid(logits)
    softplus = ops.relu(logits) - ops.log(ops.maximum(scores, 1 - scores))

    def gradient(upstream: Tensor) -> tuple[Tensor, None]:
        return ops.expand_dims(upstream, -1) * (scores - truth), None

    return ops.sum(softplus - truth * logits, axis=-1), gradient
