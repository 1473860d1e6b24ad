"""Normalisation. Batch statistics are synchronized across devices, and leave padding out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from filmgate.config import LookupConfig
from filmgate.models.linear import Linear
from filmgate.models.padding import Tensor, masked


@dataclass(frozen=True)
class LayerOptions:
    """The settings that all of a model's layers share."""

    batch_norm: bool = True
    momentum: float = 0.99
    epsilon: float = 1e-3
    lookup: LookupConfig | None = None


class BatchNorm(keras.layers.Layer):
    """γ (x − mean) / √(variance + ε) + β over the last axis (Ioffe and Szegedy, 2015).

    Keras's own layer stops synchronizing when it is given a mask.
    """

    def __init__(self, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs, autocast=False)
        self.options = options

    def build(self, x_shape: tuple[int, ...]) -> None:
        def vector(name: str, initializer: str, **kwargs: Any) -> keras.Variable:
            return self.add_weight(x_shape[-1:], initializer, name=name, autocast=False, **kwargs)

        self.gamma = vector("gamma", "ones")
        self.beta = vector("beta", "zeros")
        self.mean = vector("mean", "zeros", trainable=False, aggregation="mean")
        self.variance = vector("variance", "ones", trainable=False, aggregation="mean")

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        x = ops.cast(x, "float32")
        if training:
            mean, variance = _moments(x, valid)
            momentum = self.options.momentum
            self.mean.assign(self.mean * momentum + mean * (1 - momentum))
            self.variance.assign(self.variance * momentum + variance * (1 - momentum))
        else:
            mean = self.mean
            variance = self.variance
        scale = self.gamma * ops.rsqrt(variance + self.options.epsilon)
        return ops.cast(x * scale + (self.beta - mean * scale), self.compute_dtype)


def _moments(x: Tensor, valid: Tensor | None) -> tuple[Tensor, Tensor]:
    """The mean and the variance [width] of the real frames of `x` [..., width], over every device."""
    axes = list(range(len(x.shape) - 1))
    # In JAX a batch is one array over all the devices, so its moments are global as they are.
    synchronized = keras.backend.backend() != "jax"
    mean, variance = ops.moments(masked(x, valid), axes, synchronized=synchronized)
    if valid is not None:
        # Padding counted as zeros above, so divide the raw moments by the share of real frames.
        real_share, _ = ops.moments(ops.cast(valid, "float32"), axes, synchronized=synchronized)
        mean_square = (variance + mean**2) / real_share
        variance = mean_square - (mean / real_share) ** 2
        mean = mean / real_share
    return mean, ops.maximum(variance, 0.0)


def standardized(x: Tensor) -> Tensor:
    """Layer normalisation over the last axis, with no learnt scale or offset, which the next layer would absorb."""
    mean, variance = ops.moments(ops.cast(x, "float32"), [-1], keepdims=True)
    centred = ops.cast(x, "float32") - mean
    return ops.cast(centred * ops.rsqrt(variance + 1e-3), x.dtype)


def activation_named(name: str) -> Callable[[Tensor], Tensor]:
    """Keras's activation of that name, or `squared_relu`: max(x, 0)² (So et al., "Primer", 2021)."""
    if name == "squared_relu":
        return lambda x: ops.square(ops.relu(x))
    return keras.activations.get(name)


class Projection(keras.layers.Layer):
    """activation(BN(xW)), or activation(xW + b) in a model without batch normalisation."""

    def __init__(
        self, units: int, options: LayerOptions, activation: str = "linear", taps: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.dense = Linear(units, options.lookup, use_bias=not options.batch_norm, taps=taps)
        self.batch_norm = BatchNorm(options) if options.batch_norm else None
        self.activation = activation_named(activation)

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        x = self.dense(x)
        if self.batch_norm is not None:
            x = self.batch_norm(x, valid, training=training)
        return self.activation(x)
