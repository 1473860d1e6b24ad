"""A video as a model takes it, whatever it was read from, and the hashes that stand for videos."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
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
    """Whether a class is present in `length` frames from `start` on: a score of 1 says yes, and 0 no."""

    start: int
    length: int
    label: int
    score: float


class Strip(NamedTuple):
    """Where some columns of a video's frames lie in its record: `width` bytes at `offset`, and at each `stride` on."""

    offset: int
    stride: int
    width: int


class Extent(NamedTuple):
    """Where a video's frames lie in a file: in the record of `size` bytes at `position`, a strip for each feature."""

    position: int
    size: int
    strips: tuple[Strip, ...]


@dataclass(frozen=True)
class Video:
    """A video's frames and fields. Its labels are no part of it: they are `Annotation`s."""

    id: str
    layout: Layout
    frames: np.ndarray
    """[frames, width], in the layout's dtype."""
    fields: dict[str, Value] = field(default_factory=dict)
    group: str = ""
    """Names the videos that must stay together, such as the halves of a game."""
    trimmed: bool = False
    """Whether one feature had a frame more than the others, which was cut."""
    frame_rate: float | None = None
    """Of a video file, the frames a second at which it was sampled."""
    seconds: float | None = None
    """Of a video file, its length."""
    no_sound: bool = False
    """Whether it is a video file whose sound was wanted, and that has none."""
    thumbnail: bytes = b""
    """Of a video file, a small JPEG of its middle frame."""
    notices: tuple[str, ...] = ()
    """Of a video file, what was odd about it. Each completes the words "3 videos with"."""
    extent: Extent | None = None
    """Where it lies in the file of its shard, if that is on this machine and has the frames as they are."""


@lru_cache(2048)  # listing a shard and reading it each ask for a video's hash several times
def id_hash(video_id: str) -> int:
    """64 bits that decide a video's split. Stored models depend on this never changing."""
    return int.from_bytes(hashlib.blake2b(video_id.encode(), digest_size=8).digest(), "big")


def bucket_of(hashes: np.ndarray) -> np.ndarray:
    """The bucket of each hash. Splits are ranges of the hash, so only its low bits vary freely among test videos."""
    return (np.asarray(hashes, np.uint64) % np.uint64(BUCKETS)).astype(np.uint8)
