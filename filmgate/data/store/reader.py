"""Gathering frames from the parts."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from filmgate import storage
from filmgate.config import CacheConfig, Split
from filmgate.data import Layout
from filmgate.data.store.arrow import read_table
from filmgate.data.store.cache import CachedPartDirectory
from filmgate.data.store.directory import EVERY_ROW, LocalPartDirectory, PartDirectory, Span
from filmgate.data.store.index import Videos
from filmgate.data.store.part import FACTS, FRAMES, MEANS, unpack_fields
from filmgate.data.store.ratings import Ratings
from filmgate.data.video import Value

# How far inference fetches ahead.
PARTS_AHEAD = 16
# The most that inference takes at once, padding included.
BATCH_VIDEOS = 512
BATCH_FRAMES = 16_384


@dataclass(frozen=True)
class Parts:
    """Where a dataset's frames are."""

    root: str
    names: list[str]
    layout: Layout
    cache: CacheConfig = field(default_factory=CacheConfig)


class Store:
    """Reads a dataset's frames or, with `means`, the mean frame of each video. Threads may share one."""

    def __init__(self, parts: Parts, means: bool = False) -> None:
        self._means = means and parts.layout.kind == "frame"
        uris = [storage.join(parts.root, name, MEANS if self._means else FRAMES) for name in parts.names]
        local = storage.is_local(parts.root)
        self._directory: PartDirectory = (
            LocalPartDirectory(uris) if local else CachedPartDirectory(uris, parts.cache.gigabytes * 1e9)
        )
        self._expected: tuple[list[int], range] | None = None
        self._lock = threading.Lock()
        self.width = parts.layout.width
        self.dtype = "float32" if self._means else parts.layout.dtype

    def expect(self, parts: Sequence[int], rows: range = EVERY_ROW) -> None:
        """Says which parts will be read next, in order, and which of their rows, so that they can be fetched ahead."""
        with self._lock:
            if self._expected != (expected := (list(parts), rows)):
                self._fetch([Span(part, rows) for part in parts])
                self._expected = expected

    def batches(self, videos: Videos, most_videos: int = BATCH_VIDEOS) -> Iterator[Videos]:
        """`in_batches`, for videos that are about to be read. Only the rows from the first to the last are fetched."""
        parts, firsts = np.unique(videos.part, return_index=True)
        ends = np.maximum.reduceat(videos.first + videos.frames, firsts)
        spans = list(map(Span, parts.tolist(), map(range, videos.first[firsts], ends)))
        for batch in in_batches(videos, most_videos):
            at = int(np.searchsorted(parts, batch.part[0]))
            current = Span(spans[at].part, range(batch.first[0], ends[at]))
            with self._lock:
                self._fetch([current, *spans[at + 1 : at + PARTS_AHEAD]])
                self._expected = None
            yield batch

    def _fetch(self, spans: list[Span]) -> None:
        if self.width:  # videos of fields alone have no matrix
            self._directory.expect(spans)

    def view(self, videos: Videos) -> Videos:
        """Rows of the index as this reader addresses them."""
        return videos.as_means() if self._means else videos

    def gather(self, videos: Videos, positions: np.ndarray) -> np.ndarray:
        """The frames at `positions` [videos, frames] of each video, as [videos, frames, width]."""
        rows = videos.first[:, None] + positions * videos.step
        out = np.empty((*rows.shape, self.width), self.dtype)
        if not self.width:
            return out
        edges = np.flatnonzero(np.diff(videos.part, prepend=-1, append=-1))
        for low, high in pairwise(edges):
            self._directory.take(int(videos.part[low]), rows[low:high], out[low:high])
        return out

    def whole(self, videos: Videos, length: int | None = None) -> np.ndarray:
        """Every frame of each video. A shorter video repeats its last frame, which models mask."""
        positions = np.arange(length or videos.frames.max())
        return self.gather(videos, np.minimum(positions, videos.frames[:, None] - 1))


class DatasetReader:
    """One dataset's splits, ratings and frames."""

    def __init__(self, folder: str, parts: Parts, means_suffice: bool = False) -> None:
        self.folder, self.parts, self.frames = folder, parts, Store(parts)
        self.whole_videos = Store(parts, means=True) if means_suffice else self.frames
        """The cheapest store that has all that the model reads of a whole video."""

    def videos(self, split: Split) -> Videos:
        return Videos.read(self.folder, split)

    @cached_property
    def ratings(self) -> Ratings:
        return Ratings.read(self.folder)

    def ids(self, videos: Videos) -> list[str]:
        return list(self._facts(videos, "id"))

    def fields(self, videos: Videos) -> Iterator[dict[str, Value]]:
        """Every field of each video, declared or not."""
        return map(unpack_fields, self._facts(videos, "fields"))

    def _facts(self, videos: Videos, name: str) -> Iterator[Any]:
        column = lru_cache(1)(
            lambda part: read_table(storage.join(self.parts.root, self.parts.names[part], FACTS))[name]
        )
        return (column(part)[row].as_py() for part, row in zip(videos.part, videos.row, strict=True))


def in_batches(videos: Videos, most_videos: int = BATCH_VIDEOS) -> Iterator[Videos]:
    """Each video once, in order, in batches whose padded size is bounded."""
    start = 0
    while start < len(videos):
        longest = np.maximum.accumulate(videos.frames[start : start + most_videos], dtype=np.int64)
        count = max(1, int((longest * np.arange(1, len(longest) + 1) <= BATCH_FRAMES).sum()))
        yield videos[start : start + count]
        start += count
