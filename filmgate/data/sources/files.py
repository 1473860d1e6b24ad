"""Finding the files that hold videos, and reading them, whatever their kind."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from posixpath import basename

from filmgate import storage
from filmgate.config import RecordFormat
from filmgate.data import BadRecord, Declared, Layout, Problem, Video, describe, find_value, read_values
from filmgate.data.sources.records.decode import decode, id_key_of
from filmgate.data.sources.records.tfrecord import read_records
from filmgate.data.sources.row_groups import RowGroup, read_row_group, require_columns
from filmgate.data.sources.soccernet import HALF_NAME, halves_under, read_games
from filmgate.data.sources.table import read_table
from filmgate.runtime import InputError, counted, warn
from filmgate.storage import File

_SHARD_NAME = re.compile(r"\.tfrec", re.IGNORECASE)
_TABLE_NAME = re.compile(r"\.[ct]sv$", re.IGNORECASE)


def find_files(patterns: Iterable[str], form: RecordFormat = RecordFormat()) -> list[File]:  # noqa: B008
    """What the patterns match, each file once. Tables and SoccerNet games become row groups of their videos."""
    found: dict[str, File] = {}
    unmatched = []
    for pattern in patterns:
        if not (files := _matching(pattern)):
            unmatched.append(pattern)
        found |= {file.uri: file for file in files}
    if unmatched:
        raise InputError(f"No file matches {', '.join(unmatched)}")
    others = (found[uri] for uri in sorted(found) if not HALF_NAME.match(basename(uri)))
    listed = [each for file in others for each in (read_table(file, form) if _TABLE_NAME.search(file.uri) else [file])]
    return [*listed, *read_games(found.values(), form)]


def _matching(pattern: str) -> list[File]:
    """A pattern's files. A folder means its shards, or else its tables, or else its games, or else every file."""
    files = storage.match(pattern)
    if known := _named(files, _SHARD_NAME) or _named(files, _TABLE_NAME):
        return known if storage.exists(pattern) else files
    return _named(files, HALF_NAME) or halves_under(pattern) or files


def _named(files: list[File], name: re.Pattern[str]) -> list[File]:
    return [file for file in files if name.search(basename(file.uri))]


def read_videos(file: File, form: RecordFormat) -> Iterator[tuple[int, Video | BadRecord]]:
    """Each record's number (from 1) or line, with its video or its fault."""
    if isinstance(file, RowGroup):
        yield from read_row_group(file, form)
        return
    with storage.open_file(file.uri) as stream:
        for number, record in enumerate(read_records(stream), 1):
            try:
                yield number, record if isinstance(record, BadRecord) else decode(record, form)
            except BadRecord as fault:
                yield number, fault


def first_id_key(uri: str) -> str | None:
    """The key under which the first record of a file has its id, if it is a file of records."""
    with storage.open_file(uri) as stream:
        record = next(read_records(stream), None)
    return id_key_of(record) if isinstance(record, bytes) else None


def changed_file(file: File) -> str | None:
    """Which of the files behind a source is no longer as it was listed, if any."""
    files = [row.array for row in file.items if row.array] if isinstance(file, RowGroup) else [file]
    return next((each.uri for each in files if storage.stat(each.uri) != each), None)


def distinct_videos(
    files: Sequence[File], form: RecordFormat, layout: Layout | None = None, declared: Declared | None = None
) -> Iterator[Video]:
    """Each video once, with the features of `layout` if one is given.

    After a bad record it yields no more, but reads on, so that its refusal names every bad file.
    """
    if layout:
        widths = {feature.name: feature.width for feature in layout.features}
        form = form.model_copy(update={"kind": layout.kind, "features": widths})
    keys = {each.key or name for name, each in (declared or {}).items()}
    require_columns(files, keys)
    problems, repeats = [], 0
    with closing(_Ids()) as seen:
        for file in files:
            for number, found in read_videos(file, form):
                if isinstance(found, Video):
                    keys = {key for key in keys if find_value(found.fields, key) is None}
                    found = _fault_of(found, layout, declared or {}) or found
                if isinstance(found, BadRecord):
                    problems.append(Problem(found.kind, file.uri, number, found.video_id, found.detail))
                elif not seen.add(found.id):
                    repeats += 1
                elif not problems:
                    yield found
    if problems:
        raise InputError(f"Bad records{f' for a model of {layout}' if layout else ''}:\n{describe(problems)}")
    if not seen.count:
        raise InputError(f"Expected videos, but every file is empty, such as {files[0].uri}")
    if keys:
        warn(f"no video has a value for {', '.join(sorted(keys))}, so each is scored with a gap there")
    if repeats:
        warn(f"{counted(repeats, 'duplicate')} of a video id left out")


def _fault_of(video: Video, layout: Layout | None, declared: Declared) -> BadRecord | None:
    if layout not in (None, video.layout):
        return BadRecord("other features", f"found {video.layout}", video.id)
    try:
        read_values(video.fields, declared)
    except ValueError as error:
        return BadRecord("bad field", str(error), video.id)
    return None


class _Ids:
    """A set of ids in a temporary database, which spills to the disk past a few megabytes."""

    def __init__(self) -> None:
        self._database, self.count = sqlite3.connect(""), 0
        self._database.execute("CREATE TABLE seen (id BLOB PRIMARY KEY) WITHOUT ROWID")

    def add(self, video_id: str) -> bool:
        """Whether the id is new."""
        added = self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", [video_id.encode()]).rowcount
        self.count += added
        return added > 0

    def close(self) -> None:
        self._database.close()
