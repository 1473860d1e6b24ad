"""xW + b, with W stored whole or as a lookup layer."""

import math
import random
from typing import Any

import keras
from keras import ops

from filmgate.config import LookupConfig
from filmgate.models.padding import Tensor
from filmgate.models.products import product


def kernel_initializer() -> keras.initializers.Initializer:
    """Glorot's initializer, with a seed of its own. Keras would draw one from the process's global `random`."""
    return keras.initializers.GlorotUniform(seed=random.Random().getrandbits(30))


class Linear(keras.layers.Layer):
    """A dense layer on the last axis or, with several `taps`, a convolution over time that keeps the length.

    Given `lookup`, a large one is (xD)P + b, with a dictionary D [width, k] and sparse coefficients P. With
    σ = 1/√(taps × k), P starts uniform in ±σ, and entries under ε = threshold × σ count as zero.
    Bagherinezhad, Rastegari and Farhadi, "LCNN: Lookup-based Convolutional Neural Network", 2017.
    """

    def __init__(
        self, units: int, lookup: LookupConfig | None = None, use_bias: bool = True, taps: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.lookup = lookup
        self.use_bias = use_bias
        self.taps = taps

    def build(self, x_shape: tuple[int, ...]) -> None:
        width = x_shape[-1]
        lookup = self.lookup
        self.dictionary = None
        if lookup and self.taps * width * self.units >= lookup.min_weights and lookup.dictionary < width:
            self.dictionary = self.add_weight((width, lookup.dictionary), kernel_initializer(), name="dictionary")
            width = lookup.dictionary
            self.sigma = 1 / math.sqrt(self.taps * lookup.dictionary)
            self.epsilon = lookup.threshold * self.sigma
        shape = (width, self.units) if self.taps == 1 else (self.taps, width, self.units)
        self.kernel = self.add_weight(shape, kernel_initializer(), name="kernel")
        self.bias: Any = self.add_weight((self.units,), "zeros", name="bias") if self.use_bias else None

    def call(self, x: Tensor) -> Tensor:
        kernel = self.kernel
        if self.dictionary is not None:
            x = ops.matmul(x, self.dictionary)
            kernel = self.coefficients()
        x = product(x, kernel) if self.taps == 1 else ops.conv(x, kernel, padding="same")
        return x if self.bias is None else x + self.bias

    def start_at_zero(self) -> None:
        """Zeroes the kernel, for a last layer. A lookup layer is left alone, since its zeros would stay zero."""
        if self.dictionary is None:
            self.kernel.assign(ops.zeros(self.kernel.shape))

    def coefficients(self) -> Tensor:
        """A lookup layer's P: its kernel, with the entries under ε set to zero."""
        kernel = ops.convert_to_tensor(self.kernel)
        if not self.epsilon:
            return kernel
        return kernel * ops.cast(ops.abs(kernel) >= self.epsilon, kernel.dtype)

    def penalty(self) -> Tensor:
        """A lookup layer's term of the loss, λ ε Σ|P|. It drives entries under ε, where no gradient reaches them."""
        assert self.lookup
        return self.lookup.penalty * self.epsilon * ops.sum(ops.abs(self.coefficients()))
