"""From stored values to what the network sees."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from filmgate.config.model import Normalization
from filmgate.models.padding import Tensor, unit_length
from filmgate.records.layout import OFFSET, SCALE


def dequantized(frames: Tensor) -> Tensor:
    if keras.backend.standardize_dtype(frames.dtype) != "uint8":
        return frames
    return ops.cast(frames, "float32") * SCALE + OFFSET


def split_features(x: Tensor, widths: Sequence[int]) -> list[Tensor]:
    ends = np.cumsum(widths).tolist()
    return [x[..., end - width : end] for width, end in zip(widths, ends, strict=True)]


class Normalize(keras.layers.Layer):
    """Normalises [..., width] frames, in float32.

    `statistics` centres each dimension on the train split's mean and weights it by its spread there. It then
    gives each feature (rgb, audio) a fixed length, so that features in any units train alike.
    """

    def __init__(self, widths: Sequence[int], method: Normalization, **kwargs: Any) -> None:
        super().__init__(**kwargs, dtype="float32")
        self.widths, self.method = tuple(widths), method
        self.centre = self.add_weight((sum(widths),), "zeros", name="centre", trainable=False)
        self.scale = self.add_weight((sum(widths),), "ones", name="scale", trainable=False)

    def adapt(self, means: np.ndarray, variances: np.ndarray) -> None:
        self.centre.assign(means)
        self.scale.assign(np.sqrt(variances) ** 0.5)

    def call(self, x: Tensor) -> Tensor:
        if self.method != "statistics":
            return unit_length(x) if self.method == "l2" else x
        features = split_features((x - self.centre) * self.scale, self.widths)
        return ops.concatenate([unit_length(part) * part.shape[-1] ** 0.5 for part in features], axis=-1)
