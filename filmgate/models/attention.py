"""Attention pooling."""

from typing import Any

import keras
from keras import ops

from filmgate.config import Architecture
from filmgate.models import padding
from filmgate.models.linear import Linear
from filmgate.models.norm import LayerOptions, Projection, standardized
from filmgate.models.padding import Tensor


class AttentionPooling(keras.layers.Layer):
    """Σ_t softmax_t(h_t A) ⊙ h_t, with h_t a frame after some layers: [videos, frames, width] to [videos, clusters].

    Each dimension weighs the frames in its own way. After the feature-level attention of Kong et al., "Weakly
    Labelled AudioSet Tagging with Attention Neural Networks", 2019.
    """

    def __init__(self, architecture: Architecture, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        width = architecture.clusters
        self.stack = [Projection(width, options, architecture.activation) for _ in range(architecture.depth)]
        self.attend = Linear(width, options.lookup, use_bias=False)

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        for layer in self.stack:
            x = layer(x, valid, training=training)
        logits = padding.masked(self.attend(x), valid, padding.UNSEEN)
        # The softmax over time is written out: TensorFlow's own would transpose time to the last axis, and back.
        highest = ops.stop_gradient(ops.max(logits, axis=1, keepdims=True))
        weights = ops.exp(logits - highest)
        pooled = padding.average(weights * x, valid) / padding.average(weights, valid)
        return standardized(pooled)
