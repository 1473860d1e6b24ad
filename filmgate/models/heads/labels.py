"""The head that gives a score for each class of a video."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from filmgate.config import LABELS, Architecture
from filmgate.models.gating import ContextGate
from filmgate.models.heads.base import Head
from filmgate.models.linear import Linear
from filmgate.models.norm import LayerOptions
from filmgate.models.padding import Tensor

KNOWN = "labels/known"
"""In a batch, the mask [videos, classes] of the pairs that someone has checked. Without it, all are known."""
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
        scores = ops.sigmoid(logits)
        if self.gates is not None:
            # Classes are the last axis, which is the one that hardware vectorises.
            gate_logits = ops.reshape(ops.cast(self.gates(x), "float32"), (-1, self.count + 1, self.classes))
            expert_shares = ops.softmax(gate_logits, axis=1)[:, :-1]
            expert_scores = ops.reshape(scores, (-1, self.count, self.classes))
            scores = ops.sum(expert_shares * expert_scores, axis=1)
        if self.output_gate is not None:
            scores = self.output_gate(scores, training=training)
        return ops.log(scores + _TINY) - ops.log(ops.maximum(1 - scores, _TINY))

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`truth` [videos, classes] of zeros and ones, from the batch's class ids [videos, n], padded with -1.

        If the batch has a mask of known pairs, there is also `known` [videos, classes], each pair's weight in the loss.
        `truth` is then the label times that weight, which stays so when mixup blends the two.
        """
        truth = multi_hot(batch[LABELS], self.classes)
        if KNOWN not in batch:
            return {"truth": truth}
        known = ops.cast(batch[KNOWN], "float32")
        return {"truth": truth * known, "known": known}

    def smoothed(self, targets: dict[str, Tensor], share: float) -> dict[str, Tensor]:
        """Moves each known pair's truth towards a half, by `share` of the way."""
        weight = targets.get("known", 1)
        truth = targets["truth"] * (1 - share) + weight * share / 2
        return targets | {"truth": truth}

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        """[videos] cross-entropy, summed over the classes that are known for each."""
        if "known" in targets:
            return ops.sum(targets["known"] * ops.softplus(raw) - targets["truth"] * raw, axis=-1)
        return _cross_entropy(raw, targets["truth"])

    def taught_loss(self, raw: Tensor, teacher: Tensor, weight: float, /, **targets: Tensor) -> Tensor:
        """[videos] loss, of which `weight` is against the scores that the `teacher`'s logits give.

        That share covers unknown pairs too, since the teacher has a score for them.
        """
        return weight * self.distance(raw, ops.sigmoid(teacher)) + (1 - weight) * self.loss(raw, **targets)

    def distance(self, raw: Tensor, scores: Tensor) -> Tensor:
        """[videos] cross-entropy against another model's [videos, classes] scores."""
        return _cross_entropy(raw, scores)

    def class_logits(self, raw: Tensor) -> Tensor:
        """[videos, classes] the logit of each class's score, from the head's raw outputs."""
        return raw

    def raw_of(self, logits: Tensor) -> Tensor:
        """The raw outputs whose `class_logits` are these [videos, classes]."""
        return logits

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {"scores": ops.sigmoid(self.class_logits(raw))}


def multi_hot(label_ids: Tensor, classes: int) -> Tensor:
    """[videos, classes] of zeros and ones, from class ids [videos, n] that are padded with -1."""
    videos, width = label_ids.shape
    rows = ops.repeat(ops.arange(videos, dtype="int32"), width)
    columns = ops.reshape(label_ids, (-1,)) + 1  # the padding goes to column 0, which is dropped
    places = ops.stack([rows, columns], axis=1)
    return ops.scatter(places, ops.ones((videos * width,)), (videos, classes + 1))[:, 1:]


@ops.custom_gradient
def _cross_entropy(logits: Tensor, truth: Tensor) -> Any:
    """Σ softplus(x) − y x. One sigmoid gives it and its gradient, which saves a tenth of a CPU's step."""
    scores = ops.sigmoid(logits)
    softplus = ops.relu(logits) - ops.log(ops.maximum(scores, 1 - scores))

    def gradient(upstream: Tensor) -> tuple[Tensor, None]:
        return ops.expand_dims(upstream, -1) * (scores - truth), None

    return ops.sum(softplus - truth * logits, axis=-1), gradient
