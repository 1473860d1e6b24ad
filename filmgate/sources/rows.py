"""Videos that a table or a folder lists, gathered into row groups that are packed as a record file is.

Rows wait in temporary files, so that a long table takes no more memory than a short one.
"""

import hashlib
import math
import os
import tempfile
import uuid
import weakref
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from posixpath import splitext
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import TypeAdapter

from filmgate import storage
from filmgate.base.fingerprints import fingerprint
from filmgate.data.timed_labels import Label, Span
from filmgate.media.limits import VIDEO_SUFFIXES
from filmgate.storage.backend import File

if TYPE_CHECKING:
    from filmgate.sources.clips import ClipFeatures

GROUP_BYTES = 256 << 20
GROUP_VIDEOS = 1000


@dataclass(frozen=True)
class Row:
    """A video whose array or video file has not been read yet."""

    number: int
    id: str
    array: File | None
    dataset: str = ""
    """The array's name within an HDF5 file."""
    labels: tuple[Label, ...] = ()
    fields: dict[str, str] = field(default_factory=dict)
    fault: str = ""
    """Why the row cannot be used, if it cannot."""
    group: str = ""
    features: dict[str, File] = field(default_factory=dict)
    """In place of `array`, a file for each feature."""
    inline: tuple[str, tuple[int, ...], str] | None = None
    """In place of `array`, the dtype, the shape and a hash of values that the table itself gave."""
    spans: tuple[Span, ...] = ()
    named_by_path: bool = False
    """Whether its id was made from its file's path, which a different video in another folder may share."""
    digest: str = ""
    """Of its video file, once a run has read that."""

    @property
    def video_file(self) -> File | None:
        """Its file, if that is a video to be encoded."""
        return self.array if self.array and is_video(self.array.uri) and not self.fault else None

    @property
    def files(self) -> list[File]:
        return [self.array] if self.array else list(self.features.values())


_ROWS = TypeAdapter(list[Row])


@dataclass(frozen=True)
class Spool:
    uri: str

    @classmethod
    def temporary(cls) -> Self:
        """An empty file that lasts as long as this object."""
        descriptor, path = tempfile.mkstemp(prefix="filmgate-rows-")
        os.close(descriptor)
        weakref.finalize(spool := cls(path), Path(path).unlink, missing_ok=True)
        return spool

    def copied_to(self, folder: str) -> Self:
        storage.copy(self.uri, uri := storage.join(folder, uuid.uuid4().hex))
        return type(self)(uri)


@dataclass(frozen=True, eq=False)
class RowGroup(File):
    """Consecutive rows. Its `uri` is the table's or the folder's, and its stamp is a fingerprint of the rows."""

    spool: Spool
    first_number: int
    first_id: str
    labels: Counter[Label]
    has_clips: bool
    """Whether any row is of a video file."""
    shared: frozenset[File]
    """The HDF5 files of its rows. Its size counts each whole, as does that of every other group that reads it."""
    values: Spool | None = None
    """The rows' inline values, end to end."""
    clips: "ClipFeatures | None" = None
    """What gives the features of its video files."""
    reading: str = ""
    """Says which column was taken for what."""
    notices: tuple[str, ...] = ()

    @classmethod
    def of(cls, uri: str, rows: Sequence[Row], values: Spool | None = None) -> Self:
        Path((spool := Spool.temporary()).uri).write_bytes(_ROWS.dump_json(list(rows), exclude_defaults=True))
        files = {file for row in rows for file in row.files}
        size = max(len(rows), sum(file.size for file in files) + sum(_inline_bytes(row) for row in rows))
        labels = Counter(label for row in rows for label in row.labels)
        first, stamp = rows[0] if rows else Row(0, "", None), fingerprint([vars(row) for row in rows])
        has_clips = any(is_video(file.uri) for file in files)
        shared = frozenset(row.array for row in rows if row.array and row.dataset)
        return cls(uri, size, stamp, spool, first.number, first.id, labels, has_clips, shared, values)

    def rows(self) -> list[Row]:
        return _ROWS.validate_json(storage.read_bytes(self.spool.uri))

    def with_rows(self, rows: Sequence[Row]) -> Self:
        return replace(
            self.of(self.uri, rows, self.values), clips=self.clips, reading=self.reading, notices=self.notices
        )

    def copied_to(self, folder: str) -> Self:
        """The same group, for a process on another machine."""
        return replace(self, spool=self.spool.copied_to(folder), values=self.values and self.values.copied_to(folder))


def rows_of(file: File) -> list[Row]:
    """The rows of a row group. A file of records has none."""
    return file.rows() if isinstance(file, RowGroup) else []


def files_behind(file: File) -> set[File]:
    """The files that hold a source's videos: those of a row group's rows, or else the source itself."""
    return {each for row in file.rows() for each in row.files} if isinstance(file, RowGroup) else {file}


def is_video(uri: str) -> bool:
    return splitext(uri)[1].lower() in VIDEO_SUFFIXES


def without_rows(file: File) -> File:
    """The file's location, size and stamp alone, which identify its content."""
    return File(file.uri, file.size, file.stamp)


def total_bytes(files: Iterable[File]) -> int:
    """Counts a file once, however many row groups read it."""
    own, shared = 0, set[File]()
    for file in files:
        theirs = file.shared if isinstance(file, RowGroup) else frozenset()
        own += file.size - sum(each.size for each in theirs)
        shared |= theirs
    return own + sum(file.size for file in shared)


def _inline_bytes(row: Row) -> int:
    return np.dtype(row.inline[0]).itemsize * math.prod(row.inline[1]) if row.inline else 0


def row_groups(
    uri: str, rows: Iterable[tuple[Row, np.ndarray | None]], starts: Container[str], keep_values: bool
) -> list[RowGroup]:
    """Cuts rows, each with any inline values, into groups.

    A group also begins at each id in `starts`, where one began last time, so that a new row changes only its own.
    """
    remaining = iter(rows)
    groups, ahead = [], next(remaining, None)
    while True:
        run, size, values = list[Row](), 0, Spool.temporary()
        with Path(values.uri).open("wb") as file:
            while ahead and not (run and (len(run) == GROUP_VIDEOS or size >= GROUP_BYTES or ahead[0].id in starts)):
                (row, array), ahead = ahead, next(remaining, None)
                if array is not None:
                    digest = hashlib.blake2b(data := array.tobytes(), digest_size=12).hexdigest()
                    row = replace(row, id=row.id or digest, inline=(array.dtype.str, array.shape, digest))
                    file.write(data if keep_values else b"")
                run.append(row)
                size += _inline_bytes(row) + sum(each.size for each in row.files if not row.dataset)
        groups.append(RowGroup.of(uri, run, values if any(row.inline for row in run) else None))
        if not ahead:
            return groups
