"""Gathering frames from the parts."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from filmgate import storage
from filmgate.records.layout import Layout
from filmgate.store.arrow import Matrix
from filmgate.store.index import Videos
from filmgate.store.part import FRAMES, MEANS

# A mapping that is kept costs page tables; one that is made again costs page faults.
MAPPED_PARTS = 1024
# The most that inference takes at once, padding included.
BATCH_VIDEOS = 512
BATCH_FRAMES = 16_384


class Store:
    """Reads a dataset's frames or, with `means`, the mean frame of each video. Threads may share one."""

    def __init__(self, root: str, parts: list[str], layout: Layout, means: bool = False) -> None:
        self._means = means and layout.kind == "frame"
        self._uris = [storage.join(root, part, MEANS if self._means else FRAMES) for part in parts]
        self._matrix = lru_cache(MAPPED_PARTS)(self._open)
        self.width = layout.width
        self.dtype = "float32" if self._means else layout.dtype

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
