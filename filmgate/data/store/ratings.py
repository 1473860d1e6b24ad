"""The segment table. A segment is a view of its video's frames in the store, never a copy."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.data.store.arrow import read_table
from filmgate.data.store.index import SEGMENTS, Videos


@dataclass(frozen=True)
class Ratings:
    """One row for each rated (segment, class) pair. Starts and lengths are in frames."""

    hash: np.ndarray
    """That of the rated video."""
    start: np.ndarray
    length: np.ndarray
    label: np.ndarray
    score: np.ndarray

    @classmethod
    def read(cls, dataset_folder: str) -> Self:
        """All of a dataset's ratings, by rising hash."""
        table = read_table(storage.join(dataset_folder, SEGMENTS))
        return cls(**{field.name: table[field.name].to_numpy() for field in fields(cls)})

    def __len__(self) -> int:
        return len(self.hash)

    def rated(self, videos: Videos) -> Videos:
        """Those of the videos that have any rating."""
        return videos[np.isin(videos.hash, self.hash)]

    def of(self, videos: Videos, classes: range | None = None) -> tuple[Self, np.ndarray]:
        """The ratings of some videos, in the videos' order, and the place of each one's video among them."""
        firsts = np.searchsorted(self.hash, videos.hash)
        ends = np.searchsorted(self.hash, videos.hash, "right")
        owners = np.repeat(np.arange(len(videos)), ends - firsts)
        places_in_video = np.arange(len(owners)) - np.searchsorted(owners, owners)
        rows = firsts[owners] + places_in_video
        if classes:
            wanted = (self.label[rows] >= classes.start) & (self.label[rows] < classes.stop)
            owners = owners[wanted]
            rows = rows[wanted]
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)}), owners

    def as_videos(self, videos: Videos) -> Videos:
        """Each rating of the videos as a short video, with the rated class as its label."""
        ratings, owners = self.of(videos)
        whole = videos[owners]
        labels = pa.ListArray.from_arrays(np.arange(len(owners) + 1, dtype=np.int32), ratings.label)
        return replace(whole, first=whole.first + ratings.start, frames=ratings.length.astype(np.int32), labels=labels)
