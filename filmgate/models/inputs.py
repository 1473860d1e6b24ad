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
    if keras.backend.standardize_dtype(frames.dtype) != "uint8":
        return frames
    return ops.cast(frames, "float32") * SCALE + OFFSET


def split_features(x: Tensor, widths: Sequence[int]) -> list[Tensor]:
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
        self.widths, self.method = tuple(widths), method
        self.centre = self.add_weight((sum(widths),), "zeros", name="centre", trainable=False)
        self.scale = self.add_weight((sum(widths),), "ones", name="scale", trainable=False)

    def adapt(self, means: np.ndarray, variances: np.ndarray) -> None:
        self.centre.assign(means)
        if self.method != "centre":
            spreads = split_features(np.sqrt(variances), self.widths)
            self.scale.assign(np.concatenate([_scales(each) for each in spreads]))

    def call(self, x: Tensor) -> Tensor:
        if self.method in ("l2", "none"):
            return unit_length(x) if self.method == "l2" else x
        # Audio, an eighth as wide as rgb, gets half its length. The whole has a mean square of 1.
        lengths = np.cbrt(self.widths)
        lengths *= np.sqrt(sum(self.widths)) / np.linalg.norm(lengths)
        features = zip(split_features((x - self.centre) * self.scale, self.widths), lengths.tolist(), strict=True)
        return ops.concatenate([unit_length(feature) * length for feature, length in features], axis=-1)


def _scales(spreads: np.ndarray) -> np.ndarray:
    """Dimensions that vary more between videos say more, so they get more weight, but only within bounds."""
    if not (varies := spreads > 1e-6 * spreads.max()).any():
        return np.ones_like(spreads)
    wanted = np.clip(spreads / np.median(spreads[varies]), 1 / 4, 4) ** 1.5
    return np.divide(wanted, spreads, out=np.zeros_like(spreads), where=varies)
