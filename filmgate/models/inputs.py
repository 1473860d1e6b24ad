"""From stored values to what the network sees."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from filmgate.config import Normalization
from filmgate.data import OFFSET, SCALE
from filmgate.models.padding import Tensor, unit_length


def dequantized(frames: Tensor) -> Tensor:
    """Turns uint8 frames into the float32 values that they stand for. Float frames are returned as they are."""
    if keras.backend.standardize_dtype(frames.dtype) != "uint8":
        return frames
    return ops.cast(frames, "float32") * SCALE + OFFSET


def split_features(x: Tensor, widths: Sequence[int]) -> list[Tensor]:
    """Cuts [..., sum(widths)] into a tensor [..., width] for each feature."""
    ends = np.cumsum(widths).tolist()
    return [x[..., end - width : end] for width, end in zip(widths, ends, strict=True)]


class Normalize(keras.layers.Layer):
    """Normalises [..., width] frames, in float32.

    `statistics` centres each dimension on the train split's mean and weights it by its spread there. It then
    gives each feature (rgb, audio) a fixed length, so that features in any units train alike. `centre` does the
    same without the weighting, which would favour the few dimensions in which an encoder's features vary most.
    """

    def __init__(self, widths: Sequence[int], method: Normalization, **kwargs: Any) -> None:
        super().__init__(**kwargs, dtype="float32")
        self.widths = tuple(widths)
        self.method = method
        self.centre = self.add_weight((sum(widths),), "zeros", name="centre", trainable=False)
        self.scale = self.add_weight((sum(widths),), "ones", name="scale", trainable=False)

    def adapt(self, means: np.ndarray, variances: np.ndarray) -> None:
        """Sets the centre and the scale from the train split's statistics, each [width]."""
        self.centre.assign(means)
        if self.method != "centre":
            features = split_features(np.sqrt(variances), self.widths)
            self.scale.assign(np.concatenate([_scales(spreads) for spreads in features]))

    def call(self, x: Tensor) -> Tensor:
        if self.method == "none":
            return x
        if self.method == "l2":
            return unit_length(x)
        # Audio, an eighth as wide as rgb, gets half its length. The whole has a mean square of 1.
        lengths = np.cbrt(self.widths)
        lengths *= np.sqrt(sum(self.widths)) / np.linalg.norm(lengths)
        features = split_features((x - self.centre) * self.scale, self.widths)
        resized = [unit_length(feature) * length for feature, length in zip(features, lengths.tolist(), strict=True)]
        return ops.concatenate(resized, axis=-1)


def _scales(spreads: np.ndarray) -> np.ndarray:
    """The factor for each dimension of one feature, from their standard deviations.

    Dimensions that vary more between videos say more, so they get more weight, but only within bounds.
    """
    varies = spreads > 1e-6 * spreads.max()
    if not varies.any():
        return np.ones_like(spreads)
    wanted_spreads = np.clip(spreads / np.median(spreads[varies]), 1 / 4, 4) ** 1.5
    return np.divide(wanted_spreads, spreads, out=np.zeros_like(spreads), where=varies)
