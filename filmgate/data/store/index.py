"""The index: which videos a run uses, in which split, and where their frames are."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate import storage
from filmgate.config import SPLITS, Split
from filmgate.data.store.arrow import read_table
from filmgate.data.video import bucket_of

VIDEOS = "videos.arrow"
SEGMENTS = "segments.arrow"
"""The segment table: hash, split, start, length, label and score."""
FIELD = "field:"
"""Starts the name of each declared field's column."""
_NUMBERS = ("hash", "part", "row", "first", "frames")


@dataclass(frozen=True)
class Videos:
    """Some rows of the index, in the order of the store."""

    hash: np.ndarray
    part: np.ndarray
    row: np.ndarray
    """The video's place in its part."""
    first: np.ndarray
    """The place of its first frame in its part."""
    frames: np.ndarray
    labels: pa.ListArray
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    """The raw value of each declared field."""
    groups: np.ndarray | None = None
    """With `data.group_key`, the hash of each video's group."""
    step: int = 1
    """How many rows of its part lie from one of a video's frames to the next."""

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        numbers = {name: table[name].to_numpy() for name in _NUMBERS}
        fields = {name.removeprefix(FIELD): table[name].to_numpy() for name in table.column_names if FIELD in name}
        groups = table["group"].to_numpy() if "group" in table.column_names else None
        return cls(labels=table["labels"].combine_chunks(), fields=fields, groups=groups, **numbers)

    @classmethod
    def read(cls, dataset_folder: str, split: Split) -> Self:
        table = read_table(storage.join(dataset_folder, VIDEOS))
        return cls.of(table.filter(pc.equal(table["split"], SPLITS.index(split))))

    def __len__(self) -> int:
        return len(self.hash)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        rows = np.arange(*chosen.indices(len(self))) if isinstance(chosen, slice) else chosen
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        numbers = {name: getattr(self, name)[rows] for name in _NUMBERS}
        fields = {name: values[rows] for name, values in self.fields.items()}
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, labels=self.labels.take(rows), fields=fields, groups=groups, **numbers)

    @property
    def group(self) -> np.ndarray:
        """The hash of each video's group, which is its own where there are no groups."""
        return self.hash if self.groups is None else self.groups

    @property
    def resampling_hash(self) -> np.ndarray:
        """Each video's own hash, but for the low bits, which put it in its group's bucket."""
        return self.hash - bucket_of(self.hash) + bucket_of(self.group)

    def sample(self, most: int | None) -> Self:
        """At most so many videos: those with the lowest hashes, so that the choice is stable."""
        if most is None or len(self) <= most:
            return self
        return self[np.sort(np.argpartition(self.hash, most)[:most])]

    def as_means(self) -> Self:
        """The same videos as rows of the files of mean frames."""
        return replace(self, first=self.row, frames=np.ones_like(self.frames))

    def strided(self, rows: range) -> Self:
        """The same videos, with only their frames in such rows of their parts. One with none keeps its last."""
        skipped = np.minimum((rows.start - self.first) % rows.step, self.frames - 1)
        frames = -((skipped - self.frames) // rows.step)
        return replace(self, first=self.first + skipped, frames=frames.astype(self.frames.dtype), step=rows.step)

    @property
    def most_labels(self) -> int:
        return int(np.diff(self.labels.offsets.to_numpy()).max(initial=0))

    def label_ids(self, width: int | None = None) -> np.ndarray:
        """[videos, width] class ids, padded with -1."""
        counts = np.diff(self.labels.offsets.to_numpy())
        ids = np.full((len(self), self.most_labels if width is None else width), -1, np.int32)
        ids[np.arange(ids.shape[1]) < counts[:, None]] = self.labels.flatten().to_numpy()
        return ids
