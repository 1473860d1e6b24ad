"""Mixup (Zhang et al., 2018): each video is blended with another of its batch, by its own `share`."""

from collections.abc import Mapping

from keras import ops

from filmgate.models import padding
from filmgate.models.inputs import dequantized
from filmgate.models.padding import Tensor


def _partner(x: Tensor) -> Tensor:
    """For each video, the one half a batch away. A batch is in the store's order, so that one is from another part."""
    return ops.roll(x, x.shape[0] // 2, axis=0)


def blend(x: Tensor, share: Tensor) -> Tensor:
    """share × a video's values + (1 − share) × its partner's, for `x` [videos, ...] and `share` [videos]."""
    other_axes = [1] * (len(x.shape) - 1)
    share = ops.reshape(share, (-1, *other_axes))
    return share * x + (1 - share) * _partner(x)


def mixed_inputs(inputs: Mapping[str, Tensor], share: Tensor) -> dict[str, Tensor]:
    """A model's inputs, blended by `share` [videos]. A blend is as long as the longer of its two videos."""
    frames = dequantized(inputs["frames"])
    lengths = inputs.get("lengths")
    frames = padding.masked(frames, padding.valid_frames(frames, lengths))
    mixed = {"frames": blend(frames, share)}
    if "fields" in inputs:
        mixed["fields"] = blend(inputs["fields"], share)
    if lengths is not None:
        mixed["lengths"] = ops.maximum(lengths, _partner(lengths))
    return mixed
