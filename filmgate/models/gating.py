"""Context gating."""

from typing import Any

import keras
from keras import ops

from filmgate.models.norm import LayerOptions, Projection
from filmgate.models.padding import Tensor


class ContextGate(keras.layers.Layer):
    """x · σ(BN(xW)), where W may pass through a bottleneck `reduction` times narrower than x.

    Miech, Laptev and Sivic, "Learnable pooling with Context Gating for video classification", 2017.
    """

    def __init__(self, options: LayerOptions, reduction: float = 1, **kwargs: Any) -> None:
        # A float32 input, such as probabilities, stays float32.
        super().__init__(**kwargs, autocast=False)
        self.options = options
        self.reduction = reduction

    def build(self, x_shape: tuple[int, ...]) -> None:
        width = x_shape[-1]
        narrow = max(1, round(width / self.reduction))
        self.squeeze = Projection(narrow, self.options, "relu") if narrow != width else None
        self.gates = Projection(width, self.options, "sigmoid")

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        context = x if self.squeeze is None else self.squeeze(x, valid, training=training)
        gates = self.gates(context, valid, training=training)
        return x * ops.cast(gates, x.dtype)
