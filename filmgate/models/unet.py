"""A 1-D U-Net: the pooling that keeps time."""

from typing import Any

import keras
from keras import ops

from filmgate.config import Architecture
from filmgate.models.norm import LayerOptions, Projection
from filmgate.models.padding import Tensor, masked


class UNet(keras.layers.Layer):
    """From [videos, time, width] to [videos, time, channels[0]], for any length.

    Each level down has two convolutions and half the frames of the one above. Each level up doubles the frames, and
    has one convolution over them and the same level's on the way down. Padding is zeroed after every layer, so a
    convolution sees there what it would see past the end.
    Soares, Shah and Biswas, "Temporally Precise Action Spotting in Soccer Videos Using Dense Detection Anchors", 2022.
    """

    def __init__(self, architecture: Architecture, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def convolution(channels: int) -> Projection:
            return Projection(channels, options, architecture.activation, taps=3)

        self.stem = Projection(architecture.channels[0], options)
        self.firsts = [convolution(channels) for channels in architecture.channels]
        self.seconds = [convolution(channels) for channels in architecture.channels]
        self.ups = [convolution(channels) for channels in architecture.channels[-2::-1]]

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        def apply(layer: Projection, x: Tensor, valid: Tensor | None) -> Tensor:
            return masked(layer(x, valid, training=training), valid)

        x = apply(self.stem, x, valid)
        levels: list[tuple[Tensor, Tensor | None]] = []
        for first, second in zip(self.firsts, self.seconds, strict=True):
            if levels:
                x = x[:, ::2]
                valid = None if valid is None else valid[:, ::2]
            x = apply(first, x, valid)
            x = apply(second, x, valid)
            levels.append((x, valid))

        for up, (skip, valid) in zip(self.ups, reversed(levels[:-1]), strict=True):
            doubled = ops.reshape(ops.stack([x, x], axis=2), (ops.shape(x)[0], -1, x.shape[-1]))
            doubled = masked(doubled[:, : ops.shape(skip)[1]], valid)  # the level above may have an odd length
            x = apply(up, ops.concatenate([doubled, skip], axis=-1), valid)
        return x
