"""Gathering frames from the parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from filmgate import storage
from filmgate.config.cache import CacheConfig
from filmgate.records.layout import Layout
from filmgate.store.arrow import Matrix
from filmgate.store.index import Videos
from filmgate.store.part import FRAMES, MEANS

# A mapping that is kept costs page tables; one that is made again costs page faults.
MAPPED_PARTS = 1024
# The most that inference takes at once, padding included.
BATCH_VIDEOS = 512
BATCH_FRAMES = 16_384


@dataclass(frozen=True)
class Parts:
    """Where a dataset's frames are."""

    root: str
    names: list[str]
    layout: Layout
    cache: CacheConfig = CacheConfig()


class Store:
    """Reads a dataset's frames or, with `means`, the mean frame of each video. Threads may share one."""

    def __init__(self, parts: Parts, means: bool = False) -> None:
        self._means = means and parts.layout.kind == "frame"
        self._uris = [storage.join(parts.root, name, MEANS if self._means else FRAMES) for name in parts.names]
        self._matrix = lru_cache(MAPPED_PARTS)(self._open)
        self.width = parts.layout.width
        self.dtype = "float32" if self._means else parts.layout.dtype

    def expect(self, parts: Sequence[int]) -> None:
        """Says which parts will be read next, in order, so that they can be fetched ahead."""

    def batches(self, videos: Videos, most_videos: int = BATCH_VIDEOS) -> Iterator[Videos]:
        """`in_batches`, for videos that are about to be read."""
        parts = np.unique(videos.part)
        for batch in in_batches(videos, most_videos):
            self.expect(parts[np.searchsorted(parts, batch.part[0]) :].tolist())
            yield batch

    def view(self, videos: Videos) -> Videos:
        """Rows of the index as this reader addresses them."""
        return videos.as_means() if self._means else videos

    def gather(self, videos: Videos, positions: np.ndarray) -> np.ndarray:
        """The frames at `positions` [videos, frames] of each video, as [videos, frames, width]."""
        rows = videos.first[:, None] + positions
        out = np.empty((*rows.shape, self.width), self.dtype)
        edges = np.flatnonzero(np.diff(videos.part, prepend=-1, append=-1))
        for low, high in pairwise(edges):
            self._matrix(int(videos.part[low])).take(rows[low:high], out[low:high])
        return out

    def whole(self, videos: Videos, length: int | None = None) -> np.ndarray:
        """Every frame of each video. A shorter video repeats its last frame, which models mask."""
        positions = np.arange(length or videos.frames.max())
        return self.gather(videos, np.minimum(positions, videos.frames[:, None] - 1))

    def _open(self, part: int) -> Matrix:
        return Matrix(Path(self._uris[part]))


def in_batches(videos: Videos, most_videos: int = BATCH_VIDEOS) -> Iterator[Videos]:
    """Each video once, in order, in batches whose padded size is bounded."""
    start = 0
    while start < len(videos):
        longest = np.maximum.accumulate(videos.frames[start : start + most_videos], dtype=np.int64)
        count = max(1, int((longest * np.arange(1, len(longest) + 1) <= BATCH_FRAMES).sum()))
        yield videos[start : start + count]
        start += count
