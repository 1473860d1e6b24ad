"""The label head of a model in which some classes exclude each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops

from filmgate.config import Architecture
from filmgate.models.heads.labels import LabelHead
from filmgate.models.norm import LayerOptions
from filmgate.models.padding import Tensor

LEAST_NONE = 0.01
"""The probability of "none of them" starts no lower than this, even if every training video has a class."""
_IMPOSSIBLE = -1e9
_NO_CHANCE = 1e-6


class ExclusiveHead(LabelHead):
    """One softmax over the `exclusive` classes and "none of them", whose logit is 0. Other classes keep their sigmoids.

    An *option* is one of that softmax's outcomes. Arrays of options are [videos, classes + 1], with "none" last.
    """

    def __init__(
        self, classes: int, exclusive: Sequence[int], architecture: Architecture, options: LayerOptions, **kwargs: Any
    ) -> None:
        super().__init__(classes, architecture, options, **kwargs)
        self._is_exclusive = np.isin(np.arange(classes), exclusive)
        self._is_option = np.append(self._is_exclusive, True)
        # What the softmax's logits are multiplied by in predictions. It is fitted after training, to calibrate them.
        self.sharpness = self.add_weight(
            (1,), "ones", dtype="float32", trainable=False, autocast=False, name="sharpness"
        )

    def initialize(self, frequencies: np.ndarray) -> None:
        super().initialize(frequencies)
        if self.gates is None and self.output_gate is None:  # a gated head's sigmoids would start saturated
            none = max(1 - frequencies[self._is_exclusive].sum(), LEAST_NONE)
            self.experts.bias.assign(np.log(frequencies / np.where(self._is_exclusive, none, 1 - frequencies)))

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`choice`, which is one-hot over the options where the labels say which is true, and else all 0.

        `truth` and `known` are as in the base class, for the pairs that the choice does not cover. So a video of
        which it is only known that it lacks a class lowers that class's probability, and says nothing of the rest.
        """
        targets = super().targets(batch)
        truth = targets["truth"]
        known = targets.get("known", ops.ones_like(truth))
        is_exclusive = self._is_exclusive.astype(np.float32)

        chosen = truth * is_exclusive
        has_class = ops.max(chosen, axis=-1, keepdims=True)
        has_unknown = ops.max((1 - known) * is_exclusive, axis=-1, keepdims=True)
        has_none = (1 - has_class) * (1 - has_unknown)
        uncovered = 1 - (has_class + has_none) * is_exclusive
        return {
            "choice": ops.concatenate([chosen, has_none], axis=-1),
            "truth": truth * uncovered,
            "known": known * uncovered,
        }

    def smoothed(self, targets: dict[str, Tensor], share: float) -> dict[str, Tensor]:
        """Also spreads `share` of each choice evenly over the options."""
        choice = targets["choice"]
        even = (self._is_option / self._is_option.sum()).astype(np.float32)
        spread = ops.sum(choice, axis=-1, keepdims=True) * even
        return super().smoothed(targets, share) | {"choice": (1 - share) * choice + share * spread}

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        """[videos] the softmax's cross-entropy, plus the base class's loss on the pairs that it does not cover."""
        option_logits = self._option_logits(raw)
        choice_loss = _choice_loss(option_logits, targets["choice"])
        logits = ops.where(self._is_exclusive, option_logits[:, :-1], raw)
        return choice_loss + super().loss(logits, truth=targets["truth"], known=targets["known"])

    def distance(self, raw: Tensor, scores: Tensor) -> Tensor:
        is_exclusive = self._is_exclusive.astype(np.float32)
        # The scores of a teacher with sigmoids may add up to more than 1.
        total = ops.sum(scores * is_exclusive, axis=-1, keepdims=True)
        choice = ops.concatenate([scores * is_exclusive / ops.maximum(total, 1), ops.relu(1 - total)], axis=-1)
        others = super().loss(raw, truth=scores * (1 - is_exclusive), known=1 - is_exclusive)
        return _choice_loss(self._option_logits(raw), choice) + others

    def class_logits(self, raw: Tensor) -> Tensor:
        raw = ops.convert_to_tensor(raw)
        return ops.where(self._is_exclusive, self._option_logits(raw * self.sharpness)[:, :-1], raw)

    def raw_of(self, logits: Tensor) -> Tensor:
        """Where the exclusive classes' scores would add up to more than 1, they are scaled down to that."""
        taken = ops.sum(ops.sigmoid(logits) * self._is_exclusive.astype(np.float32), axis=-1, keepdims=True)
        log_scores = -ops.softplus(-logits)
        log_none = ops.log(ops.maximum(1 - taken, _NO_CHANCE))
        return ops.where(self._is_exclusive, (log_scores - log_none) / self.sharpness, logits)

    def _option_logits(self, raw: Tensor) -> Tensor:
        """log p − log(1 − p) for each option's probability p. The columns of the other classes mean nothing."""
        with_none = ops.concatenate([raw, ops.zeros_like(raw[:, :1])], axis=-1)
        log_p = ops.log_softmax(ops.where(self._is_option, with_none, _IMPOSSIBLE))
        # For the likeliest option, 1 − p may round to 0, so the other options are added up instead.
        is_best = ops.equal(ops.argmax(log_p, axis=-1)[:, None], ops.arange(self.classes + 1, dtype="int32"))
        others = ops.where(is_best, _IMPOSSIBLE, log_p)
        log_rest = ops.where(is_best, ops.logsumexp(others, axis=-1, keepdims=True), ops.log1p(-ops.exp(others)))
        return ops.where(self._is_option, log_p - log_rest, 0.0)


def _choice_loss(option_logits: Tensor, choice: Tensor) -> Tensor:
    """[videos] −Σ y log p over the options, where y is the `choice`."""
    return ops.sum(choice * ops.softplus(-option_logits), axis=-1)
