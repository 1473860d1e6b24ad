"""Finding the files that hold videos, and reading them, whatever their kind."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from posixpath import basename

import numpy as np

from filmgate import storage
from filmgate.base.console import counted, warn
from filmgate.base.errors import InputError
from filmgate.config import RecordFormat
from filmgate.data import BadRecord, Declared, Layout, Problem, Value, Video, describe, find_value, read_values
from filmgate.data.layout import dequantize, quantize
from filmgate.data.tables import TABLE_NAME
from filmgate.sources.arrays import FEATURE
from filmgate.sources.folders import is_media, media_under, read_folder, root_of
from filmgate.sources.namesakes import with_distinct_ids
from filmgate.sources.reading import Reading
from filmgate.sources.records.decode import decode, id_key_of
from filmgate.sources.records.tfrecord import read_records
from filmgate.sources.row_videos import read_row_group
from filmgate.sources.rows import RowGroup, is_video
from filmgate.sources.soccernet import HALF_NAME, read_games
from filmgate.sources.table import lists_files, read_table
from filmgate.storage import File

QUANTIZED_RANGE = 8
"""Quantizing clips values at 2. Floats far past that are something else, such as bytes from 0 to 255."""
_SHARD_NAME = re.compile(r"\.tfrec", re.IGNORECASE)


def find_files(
    patterns: Iterable[str],
    form: RecordFormat = RecordFormat(),  # noqa: B008 (both are frozen)
    reading: Reading = Reading(),  # noqa: B008
) -> list[File]:
    """What the patterns match, each file once. Tables, folders of videos and SoccerNet's games become row groups."""
    found, roots, unmatched = dict[str, File](), dict[str, str](), []
    for pattern in patterns:
        if not (files := _matching(pattern, form)):
            unmatched.append(pattern)
        found |= {file.uri: file for file in files}
        if media := [file.uri for file in files if is_media(file.uri) and not HALF_NAME.match(basename(file.uri))]:
            roots = dict.fromkeys(media, root_of(pattern)) | roots
    if unmatched:
        raise InputError(f"No file matches {', '.join(unmatched)}")
    listed, folders = list[File](), defaultdict[str, list[File]](list)
    for uri, file in sorted(found.items()):
        if uri in roots:
            folders[roots[uri]].append(file)
        elif not HALF_NAME.match(basename(uri)):
            listed += read_table(file, form, reading) if TABLE_NAME.search(uri) else [file]
    listed += [group for root, files in folders.items() for group in read_folder(root, files, form, reading)]
    return [*listed, *read_games(found.values(), form)]


def _matching(pattern: str, form: RecordFormat) -> list[File]:
    """A pattern's files. A folder means its shards, or else its tables, its games, its videos, or every file."""
    files = storage.match(pattern)
    if shards := _named(files, _SHARD_NAME):
        return shards if shards == files or storage.exists(pattern) else files
    if len(files) == 1 and files[0].uri == pattern:
        return files
    tables, media = _named(files, TABLE_NAME), [file for file in files if is_media(file.uri)]
    if tables and len(tables) == len(files) and not storage.exists(pattern):
        return tables
    below = [] if media and not storage.exists(pattern) else media_under(pattern)
    if any(is_video(file.uri) for file in below or media):
        # Among video files, a table may be no more than notes.
        videos = [file for file in below or media if is_video(file.uri)]
        return [file for file in tables if lists_files(file, form)] or videos
    return tables or _named(below or files, HALF_NAME) or below or media or files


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


def distinct_videos(
    files: Sequence[File],
    form: RecordFormat,
    layout: Layout | None = None,
    declared: Declared | None = None,
    *,
    given: Mapping[str, Value] = {},
    advance: Callable[[float], None] = lambda size: None,
) -> Iterator[Video]:
    """Each video once, with the features of `layout` if one is given.

    After a bad record it yields no more, but reads on, so that its refusal names every bad file. `given` are
    fields that every video has, and `advance` is told how many more of the files' bytes are done.
    """
    form = form_for(form, layout) if layout else form
    inputs = {each.key or name for name, each in (declared or {}).items()}
    problems, repeats = [], 0
    with closing(_Ids()) as seen:
        for file in with_distinct_ids(files):
            # A table has had its columns checked, and its empty cells are gaps. A record has no way to state one.
            lacking = set() if TABLE_NAME.search(file.uri) else inputs
            videos = 0
            for number, found in _with_progress(file, form, advance):
                if isinstance(found, Video):
                    found = replace(found, fields={**found.fields, **given}) if given else found
                    found = as_layout(found, layout) if layout else found
                    lacking = {key for key in lacking if find_value(found.fields, key) is None}
                    videos += 1
                    found = fault_of(found, layout, declared or {}) or found
                if isinstance(found, BadRecord):
                    problems.append(Problem(found.kind, file.uri, number, found.video_id, found.detail))
                elif not seen.add(found.id):
                    repeats += 1
                elif not problems:
                    yield found
            if lacking and videos:
                raise InputError(f"The model needs the input {min(lacking)}, and no video of {file.uri} has it")
    if problems:
        raise InputError(f"Bad records{f' for a model of {layout}' if layout else ''}:\n{describe(problems)}")
    if not seen.count:
        raise InputError(f"Expected videos, but every file is empty, such as {files[0].uri}")
    if repeats:
        warn(f"{counted(repeats, 'duplicate')} of a video id left out")


def form_for(form: RecordFormat, layout: Layout) -> RecordFormat:
    """The format that reads a layout's features, and no others."""
    return form.model_copy(
        update={"kind": layout.kind, "features": {each.name: each.width for each in layout.features}}
    )


def _with_progress(
    file: File, form: RecordFormat, advance: Callable[[float], None]
) -> Iterator[tuple[int, Video | BadRecord]]:
    left, per_row = float(file.size), file.size / max(1, len(file.rows())) if isinstance(file, RowGroup) else 0
    for number, found in read_videos(file, form):
        advance(step := min(left, per_row or (found.frames.nbytes if isinstance(found, Video) else 0)))
        left -= step
        yield number, found
    advance(left)


def as_layout(video: Video, layout: Layout) -> Video:
    """A lone array has no feature names, so it suits any model of its kind and width."""
    if video.layout == layout or [each.name for each in video.layout.features] != [FEATURE]:
        return video
    same_kind = video.layout.kind == layout.kind or (layout.kind == "video" and len(video.frames) == 1)
    if not same_kind or video.layout.width != layout.width:
        return video
    convert = np.asarray if video.layout.dtype == layout.dtype else quantize if layout.dtype == "uint8" else dequantize
    if convert is quantize and np.abs(video.frames).max() > QUANTIZED_RANGE:
        return video
    return replace(video, layout=layout, frames=convert(video.frames))


def fault_of(video: Video, layout: Layout | None, declared: Declared) -> BadRecord | None:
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
