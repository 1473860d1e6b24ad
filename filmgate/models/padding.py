"""Operations over time that leave padding out.

`valid` is [videos, frames, 1], one on real frames and zero on padding, or None where there is no padding.
"""

from typing import Any, TypeAlias

from keras import ops

Tensor: TypeAlias = Any
UNSEEN = -1e9
"""The attention logit of padding. It is finite, so that a stretch of padding alone gives no NaN."""


def valid_frames(frames: Tensor, lengths: Tensor | None) -> Tensor | None:
    if lengths is None:
        return None
    return ops.cast(ops.less(ops.arange(ops.shape(frames)[1])[None, :, None], lengths[:, None, None]), "float32")


def masked(x: Tensor, valid: Tensor | None, fill: float = 0) -> Tensor:
    return x if valid is None else ops.where(valid > 0, x, ops.cast(fill, x.dtype))


def average(x: Tensor, valid: Tensor | None) -> Tensor:
    if valid is None:
        return ops.mean(x, axis=1)
    total = ops.sum(ops.cast(masked(x, valid), "float32"), axis=1)
    return ops.cast(total / ops.sum(ops.cast(valid, "float32"), axis=1), x.dtype)


def maximum(x: Tensor, valid: Tensor | None) -> Tensor:
    return ops.max(masked(x, valid, float("-inf")), axis=1)


def swap(x: Tensor, valid: Tensor | None) -> Tensor:
    """Self-weighted average pooling: Σ x|x| / Σ |x|."""
    return average(x * ops.abs(x), valid) / ops.maximum(average(ops.abs(x), valid), 1e-12)


def unit_length(x: Tensor, axis: int = -1) -> Tensor:
    """L2 normalisation, summed in float32, whose gradient is finite at zero."""
    squares = ops.sum(ops.square(ops.cast(x, "float32")), axis=axis, keepdims=True)
    return x * ops.cast(ops.rsqrt(ops.maximum(squares, 1e-12)), x.dtype)
