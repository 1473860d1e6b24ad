"""A video, whatever it was read from."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from filmgate.records.layout import Layout

SEGMENT_FRAMES = 5

Value = float | int | bytes | str
"""A lone value of a record's context, or the text of a table's cell."""


class Rating(NamedTuple):
    """Whether a class is present in some consecutive frames."""

    start: int
    length: int
    label: int
    score: float


@dataclass(frozen=True)
class Video:
    id: str
    layout: Layout
    frames: np.ndarray
    """[frames, width], in the layout's dtype."""
    labels: tuple[int, ...] = ()
    """Distinct, and in rising order."""
    ratings: tuple[Rating, ...] = ()
    trimmed: bool = False
    """Whether one feature had a frame more than the others, which was cut."""
    fields: dict[str, Value] = field(default_factory=dict)


def windows(lengths: np.ndarray) -> np.ndarray:
    """(video, start, length) of the segments at 0, 5, 10, … of videos so long. The last of each may be short."""
    starts = np.arange(0, lengths.max(), SEGMENT_FRAMES)
    videos, places = np.nonzero(starts < lengths[:, None])
    return np.stack([videos, starts[places], np.minimum(lengths[videos] - starts[places], SEGMENT_FRAMES)], axis=1)


def id_hash(video_id: str) -> int:
    """64 bits that decide a video's split. Stored models depend on this never changing."""
    return int.from_bytes(hashlib.blake2b(video_id.encode(), digest_size=8).digest(), "big")
