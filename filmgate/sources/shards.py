"""Shards: the groups of videos that are packed together, each into one part."""

import hashlib
import math
import os
import tempfile
import weakref
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self

import numpy as np
import pyarrow.compute as pc

from filmgate.config.data import RecordFormat, Role
from filmgate.data.catalogue import Entry, Inline
from filmgate.data.listing import Listing
from filmgate.data.problems import BadRecord
from filmgate.data.video import Video
from filmgate.media.limits import is_video
from filmgate.storage.backend import File

if TYPE_CHECKING:
    from filmgate.sources.entry_videos import ClipReader
    from filmgate.sources.source import Source

SHARD_BYTES = 256 << 20
SHARD_VIDEOS = 1000


@dataclass(frozen=True)
class ValuesFile:
    """The features that a source gave with its rows, end to end."""

    uri: str

    @classmethod
    def temporary(cls) -> Self:
        """An empty file that lasts as long as this object."""
        descriptor, path = tempfile.mkstemp(prefix="filmgate-values-")
        os.close(descriptor)
        file = cls(path)
        weakref.finalize(file, Path(path).unlink, missing_ok=True)
        return file


@dataclass(frozen=True, eq=False)
class Shard:
    """A file of records, or up to a thousand videos that a table or a folder lists."""

    source: type["Source"]
    file: File
    """The file of records; or the table or the folder, with the size of all that these videos are read from."""
    role: Role = "train"
    listing: Listing | None = None
    """None for records, whose ids and labels are known only once they have been read."""
    values: ValuesFile | None = None
    clips: "ClipReader | None" = None
    """What gives the features of its video files."""
    description: str = ""
    notices: Sequence[str] = ()
    """The first shard of a source carries the source's own."""
    forgotten: frozenset[int] = frozenset()
    """The hashes of records to pass over. A listing has no such videos in the first place."""

    @classmethod
    def of(cls, source: type["Source"], uri: str, role: Role, listing: Listing, values: ValuesFile | None) -> Self:
        """The shard of some listed videos."""
        size = sum(file.size for file in listing.files()) + _inline_bytes(listing)
        return cls(source, File(uri, max(size, len(listing)), ""), role, listing, values)

    def entries(self) -> list[Entry]:
        """Its listed videos. A file of records lists none."""
        return [] if self.listing is None else self.listing.entries()

    def with_entries(self, entries: Sequence[Entry]) -> Self:
        """The same shard, with other rows."""
        other = self.of(self.source, self.file.uri, self.role, Listing.of(entries), self.values)
        return replace(self, file=other.file, listing=other.listing)

    def files(self) -> set[File]:
        """The user's files that its frames are read from."""
        return {self.file} if self.listing is None else self.listing.files()

    @cached_property
    def has_clips(self) -> bool:
        """Whether any of its videos is a video file."""
        return self.listing is not None and any(is_video(file.uri) for file in self.listing.files())

    def read(self, form: RecordFormat) -> Iterator[tuple[Entry, Video | BadRecord]]:
        """Each video, or what is wrong with its frames."""
        videos = self.source.read(self, form)
        return ((entry, video) for entry, video in videos if not entry.is_among(self.forgotten))


def total_bytes(shards: Iterable[Shard]) -> int:
    """The size of all that some shards are read from. A file counts once, however many of them read it."""
    files: set[File] = set()
    inline = 0
    for shard in shards:
        files |= shard.files()
        inline += 0 if shard.listing is None else _inline_bytes(shard.listing)
    return inline + sum(file.size for file in files)


def _inline_bytes(listing: Listing) -> int:
    places = pc.drop_null(listing.catalogue["values"]).to_pylist()
    return sum(np.dtype(place["dtype"]).itemsize * math.prod(place["shape"]) for place in places)


def cut_into_runs(entries: Iterable[Entry], starts: Container[str]) -> Iterator[tuple[list[Entry], ValuesFile | None]]:
    """The entries of each shard in turn, with the file to which their own values have been moved, if they had any.

    A shard also begins at each id in `starts`, where one began last time, so that a new row changes only its own.
    Even no entries make one shard.
    """
    remaining = iter(entries)
    entry = next(remaining, None)
    while True:
        run: list[Entry] = []
        size = 0
        values = ValuesFile.temporary()
        with Path(values.uri).open("wb") as file:
            while entry is not None:
                entry = _named_by_values(entry)
                if run and (len(run) == SHARD_VIDEOS or size + file.tell() >= SHARD_BYTES or entry.id in starts):
                    break
                run.append(_with_values_in(file, entry))
                if not entry.within:  # a file of many videos would make a shard of each
                    size += sum(own.size for own in entry.files.values())
                entry = next(remaining, None)
        yield run, values if any(listed.values for listed in run) else None
        if entry is None:
            return


def _named_by_values(entry: Entry) -> Entry:
    """A hash of the values that a row gave is its content, and its id if it has none."""
    if not isinstance(entry.values, np.ndarray):
        return entry
    digest = hashlib.blake2b(entry.values.tobytes(), digest_size=12).hexdigest()
    return entry._replace(id=entry.id or digest, content=f"{digest}-{entry.values.dtype}-{entry.values.shape}")


def _with_values_in(file: BinaryIO, entry: Entry) -> Entry:
    if not isinstance(entry.values, np.ndarray):
        return entry
    place = Inline(file.tell(), entry.values.dtype.str, entry.values.shape)
    file.write(entry.values.tobytes())
    return entry._replace(values=place)
