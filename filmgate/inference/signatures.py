"""The names of an export's signatures, and the types of their inputs, in terms that need no back end."""

from dataclasses import dataclass

import numpy as np

RECORDS = "serving_default"
"""The signature that takes serialized records."""
TENSORS = "frames"
"""The signature that takes padded frames, their lengths, and any declared inputs."""
SEGMENTS_BY_VIDEO = "segments_by_video"
INDEXED_SEGMENTS = "segments"
"""A signature of earlier exports. It takes `segments` [n, 3] of (video, start, length), and gives [n, classes]."""


@dataclass(frozen=True)
class TensorType:
    """What a signature takes for one of its inputs."""

    dtype: np.dtype
    """`object` for strings, whose values are bytes."""
    shape: tuple[int | None, ...]
    """None for an axis of any size."""

    def accepts(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape fits."""
        if len(shape) != len(self.shape):
            return False
        return all(wanted in (None, size) for wanted, size in zip(self.shape, shape, strict=True))

    def __str__(self) -> str:
        name = "string" if self.dtype.kind == "O" else self.dtype.name
        sizes = ", ".join(str(size or "any") for size in self.shape)
        return f"{name} of shape [{sizes}]"
