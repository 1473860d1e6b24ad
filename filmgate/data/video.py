"""A video, whatever it was read from."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from filmgate.data.layout import Layout

SEGMENT_FRAMES = 5
BUCKETS = 256
"""The gate resamples videos in this many buckets of their hashes."""
MIDDLE_BITS = 2**32 - BUCKETS
"""The bits of a hash that decide neither the split nor the bucket. They tell apart videos that stay together."""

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
    group: str = ""
    """Names the videos that must stay together, such as the halves of a game."""
    checksum: str = ""
    """Of a video file. It decides the split in place of the id, so a renamed file keeps its side."""
    strong_hash: str = ""
    """Of its bytes, where another video may have the same checksum, or the same path in another folder."""

    @property
    def hash(self) -> int:
        """Decides the video's split, and the bucket in which the gate resamples it."""
        own = id_hash(self.checksum or self.id)
        return id_hash(self.group) & ~MIDDLE_BITS | own & MIDDLE_BITS if self.group else own


def id_hash(video_id: str) -> int:
    """64 bits that decide a video's split. Stored models depend on this never changing."""
    return int.from_bytes(hashlib.blake2b(video_id.encode(), digest_size=8).digest(), "big")


def bucket_of(hashes: np.ndarray) -> np.ndarray:
    """Splits are ranges of the hash, so only its low bits vary freely among test videos."""
    return (np.asarray(hashes, np.uint64) % np.uint64(BUCKETS)).astype(np.uint8)
