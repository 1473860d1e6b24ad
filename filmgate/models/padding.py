"""Operations over time that leave padding out.

`valid` is [videos, frames, 1], one on real frames and zero on padding, or None where there is no padding.
"""

from typing import Any, TypeAlias

from keras import ops

Tensor: TypeAlias = Any
UNSEEN = -1e9
"""The attention logit of padding. It is finite, so that a stretch of padding alone gives no NaN."""


def valid_frames(frames: Tensor, lengths: Tensor | None) -> Tensor | None:
    """`valid` for `frames` [videos, frames, width], of which each video's first `lengths` [videos] are real."""
    if lengths is None:
        return None
    times = ops.arange(ops.shape(frames)[1])
    is_real = ops.less(times[None, :, None], lengths[:, None, None])
    return ops.cast(is_real, "float32")


def masked(x: Tensor, valid: Tensor | None, fill: float = 0) -> Tensor:
    """`x` with `fill` in place of its padding."""
    if valid is None:
        return x
    return ops.where(valid > 0, x, ops.cast(fill, x.dtype))


def average(x: Tensor, valid: Tensor | None) -> Tensor:
    """The mean of each video's real frames: [videos, frames, width] to [videos, width]."""
    if valid is None:
        return ops.mean(x, axis=1)
    total = ops.sum(ops.cast(masked(x, valid), "float32"), axis=1)
    count = ops.sum(ops.cast(valid, "float32"), axis=1)
    return ops.cast(total / count, x.dtype)


def maximum(x: Tensor, valid: Tensor | None) -> Tensor:
    """The maximum over each video's real frames: [videos, frames, width] to [videos, width]."""
    return ops.max(masked(x, valid, float("-inf")), axis=1)


def swap(x: Tensor, valid: Tensor | None) -> Tensor:
    """Self-weighted average pooling, Σ x|x| / Σ |x|: [videos, frames, width] to [videos, width]."""
    weighted = average(x * ops.abs(x), valid)
    weights = average(ops.abs(x), valid)
    return weighted / ops.maximum(weights, 1e-12)


def unit_length(x: Tensor, axis: int = -1) -> Tensor:
    """L2 normalisation along an axis, summed in float32, whose gradient is finite at zero."""
    squares = ops.sum(ops.square(ops.cast(x, "float32")), axis=axis, keepdims=True)
    return x * ops.cast(ops.rsqrt(ops.maximum(squares, 1e-12)), x.dtype)
