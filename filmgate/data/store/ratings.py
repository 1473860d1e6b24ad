"""The segment table. A segment is a view of its video's frames in the store, never a copy."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate import storage
from filmgate.data.store.arrow import read_table
from filmgate.data.store.index import SEGMENTS, Videos


@dataclass(frozen=True)
class Ratings:
    """One row for each rated (segment, class) pair."""

    hash: np.ndarray
    """The id hash of the rated video."""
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
        return videos[np.isin(videos.hash, self.hash)]

    def of(self, videos: Videos, classes: range | None = None) -> tuple[Self, np.ndarray]:
        """The ratings of some videos, in the videos' order, and the place of each one's video."""
        first, end = np.searchsorted(self.hash, videos.hash), np.searchsorted(self.hash, videos.hash, "right")
        owner = np.repeat(np.arange(len(videos)), end - first)
        rows = first[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner)
        if classes:
            wanted = (self.label[rows] >= classes.start) & (self.label[rows] < classes.stop)
            owner, rows = owner[wanted], rows[wanted]
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)}), owner

    def as_videos(self, videos: Videos) -> Videos:
        """Each rating of the videos as a short video, with the rated class as its label."""
        ratings, owner = self.of(videos)
        whole = videos[owner]
        labels = pa.ListArray.from_arrays(np.arange(len(owner) + 1, dtype=np.int32), ratings.label)
        return replace(whole, first=whole.first + ratings.start, frames=ratings.length.astype(np.int32), labels=labels)


def ratings_table(table: pa.Table, winner_of: np.ndarray) -> tuple[pa.Table, int]:
    """The segment table of some index rows, and how many ratings start past the last frame.

    `winner_of` gives, for each row, the row that is kept of the same video.
    """
    owner = winner_of[pc.list_parent_indices(table["ratings"]).to_numpy()]
    ratings = pa.Table.from_struct_array(pc.list_flatten(table["ratings"]).combine_chunks())
    room = table["frames"].to_numpy()[owner] - ratings["start"].to_numpy()
    columns = {
        "hash": table["hash"].take(owner),
        "split": table["split"].take(owner),
        "start": ratings["start"],
        "length": np.minimum(ratings["length"].to_numpy(), room),
        "label": ratings["label"],
        "score": ratings["score"],
    }
    keys = ["hash", "split", "start", "length", "label"]
    segments = pa.table(columns).filter(room > 0).group_by(keys, use_threads=False).aggregate([("score", "first")])
    ordered = segments.rename_columns({"score_first": "score"}).sort_by([(key, "ascending") for key in keys])
    return ordered, int((room <= 0).sum())
