"""Mixup (Zhang et al., 2018): each video is blended with another of its batch, by its own `share`."""

from collections.abc import Mapping

from keras import ops

from filmgate.models import padding
from filmgate.models.inputs import dequantized
from filmgate.models.padding import Tensor


def _partner(x: Tensor) -> Tensor:
    """A batch is in the store's order, so the video half a batch away is from another part."""
    return ops.roll(x, x.shape[0] // 2, axis=0)


def blend(x: Tensor, share: Tensor) -> Tensor:
    share = ops.reshape(share, (-1, *[1] * (len(x.shape) - 1)))
    return share * x + (1 - share) * _partner(x)


def mixed_inputs(inputs: Mapping[str, Tensor], share: Tensor) -> dict[str, Tensor]:
    frames, lengths = dequantized(inputs["frames"]), inputs.get("lengths")
    mixed = {"frames": blend(padding.masked(frames, padding.valid_frames(frames, lengths)), share)}
    mixed |= {"fields": blend(inputs["fields"], share)} if "fields" in inputs else {}
    return mixed if lengths is None else mixed | {"lengths": ops.maximum(lengths, _partner(lengths))}
