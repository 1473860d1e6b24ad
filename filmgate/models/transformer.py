"""A small transformer over time."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from filmgate.config import Architecture
from filmgate.models import padding
from filmgate.models.linear import Linear
from filmgate.models.norm import LayerOptions, activation_named, standardized
from filmgate.models.padding import Tensor

HEADS = 4


class Block(keras.layers.Layer):
    """x + attention(LN(x)), then x + MLP(LN(x)), on [windows, frames, width] (Vaswani et al., 2017)."""

    def __init__(self, width: int, activation: str, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.head_width = math.ceil(width / HEADS)
        self.attend = Linear(3 * HEADS * self.head_width, options.lookup)
        self.merge = Linear(width, options.lookup)
        self.widen = Linear(2 * width, options.lookup)
        self.narrow = Linear(width, options.lookup)
        self.activation = activation_named(activation)

    def call(self, x: Tensor, valid: Tensor) -> Tensor:
        frames = ops.shape(x)[1]
        heads = ops.reshape(self.attend(standardized(x)), (-1, frames, 3, HEADS, self.head_width))
        query, key, value = ops.unstack(heads, 3, axis=2)
        logits = ops.einsum("bqhd,bkhd->bhqk", query, key) * self.head_width**-0.5
        weights = ops.softmax(padding.masked(logits, valid[:, None, None, :, 0], padding.UNSEEN))
        mixed = ops.einsum("bhqk,bkhd->bqhd", weights, value)
        x = x + self.merge(ops.reshape(mixed, (-1, frames, HEADS * self.head_width)))
        hidden = self.activation(self.widen(standardized(x)))
        return x + self.narrow(hidden)


class TemporalTransformer(keras.layers.Layer):
    """The mean over time of a transformer's outputs: [videos, frames, width] to [videos, clusters].

    Frames attend to each other within windows as long as the runs that it trains on, so a longer video meets no new
    position, and its cost grows in line with its length.
    """

    def __init__(self, architecture: Architecture, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = architecture.frames
        self.width = architecture.clusters
        self.project = Linear(self.width, options.lookup)
        self.blocks = [Block(self.width, architecture.activation, options) for _ in range(architecture.depth)]

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        frames = ops.shape(x)[1]
        x = self.project(x)
        if valid is None:
            valid = ops.ones_like(x[..., :1])

        # Pad each video to a whole number of windows, and make each window a row of the batch.
        window = min(frames, self.window) if isinstance(frames, int) else ops.minimum(frames, self.window)
        spare = -frames % window
        at_the_end = [[0, 0], [0, spare], [0, 0]]
        x = ops.pad(x, at_the_end)
        valid = ops.pad(valid, at_the_end)
        positions = ops.cast(_positions(self.window, self.width), x.dtype)[:window]
        x = ops.reshape(x, (-1, window, self.width)) + positions

        for block in self.blocks:
            x = block(x, ops.reshape(valid, (-1, window, 1)))
        x = ops.reshape(x, (-1, frames + spare, self.width))
        return standardized(padding.average(x, valid))


def _positions(frames: int, width: int) -> np.ndarray:
    """[frames, width] sines and cosines of each frame's place, at periods from a few frames to several windows."""
    dimension = np.arange(width)
    angles = np.arange(frames)[:, None] * float(frames) ** (-dimension / width)
    return np.sin(angles + dimension % 2 * np.pi / 2).astype(np.float32)
