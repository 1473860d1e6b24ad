"""Which frames of a video are kept."""

import math
from dataclasses import dataclass

import numpy as np

ROUNDING = 0.001
"""Matroska and FLV round times to this many seconds."""


@dataclass(frozen=True)
class Sampling:
    """The frames that are kept of one video.

    Frame i stands for the span [i, i + 1) / frames_per_second, counted from the video's first timestamp.
    """

    seconds: float
    frames: int
    frames_per_second: float

    def times(self) -> np.ndarray:
        """[frames]: the middle of each span, or of as much of it as the video fills. The picture then shown is kept."""
        edges = np.minimum(np.arange(self.frames + 1) / self.frames_per_second, self.seconds)
        return (edges[:-1] + edges[1:]) / 2 + ROUNDING


def choose_sampling(seconds: float, pictures: int, frames_per_second: float, min_frames: int) -> Sampling:
    """The sampling of a video that lasts `seconds` and holds so many pictures.

    Where `frames_per_second` gives under `min_frames`, the rate is raised, but to no more frames than pictures.
    """
    # 300 pictures at 29.97 a second last 10.01 s, and that last hundredth should not be a span of its own.
    overhang = min(seconds / pictures / 2, 0.05)
    frames = max(1, math.ceil((seconds - overhang) * frames_per_second))
    fewest = min(min_frames, pictures)
    if frames < fewest:
        return Sampling(seconds, fewest, fewest / seconds)
    return Sampling(seconds, frames, frames_per_second)
