"""Finding record files, and reading the videos in one."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from posixpath import basename

from filmgate import storage
from filmgate.config.data import RecordFormat
from filmgate.console import counted, warn
from filmgate.errors import Refusal
from filmgate.records.decode import decode
from filmgate.records.layout import Layout
from filmgate.records.problems import BadRecord, Problem, describe
from filmgate.records.tfrecord import read_records
from filmgate.records.video import Video
from filmgate.storage.backend import File

_SHARD_NAME = re.compile(r"\.tfrec", re.IGNORECASE)


def find_files(patterns: Iterable[str]) -> list[File]:
    """What the patterns match, each file once. Of a folder's files, those named as shards, if any are."""
    found: dict[str, File] = {}
    unmatched = []
    for pattern in patterns:
        files = storage.match(pattern)
        if storage.exists(pattern):
            files = [file for file in files if _SHARD_NAME.search(basename(file.uri))] or files
        if not files:
            unmatched.append(pattern)
        found |= {file.uri: file for file in files}
    if unmatched:
        raise Refusal(f"No file matches {', '.join(unmatched)}")
    return sorted(found.values(), key=lambda file: file.uri)


def read_videos(uri: str, form: RecordFormat) -> Iterator[tuple[int, Video | BadRecord]]:
    """Each record's number, from 1, with its video or its fault."""
    with storage.open_file(uri) as stream:
        for number, record in enumerate(read_records(stream), 1):
            try:
                yield number, record if isinstance(record, BadRecord) else decode(record, form)
            except BadRecord as fault:
                yield number, fault


def distinct_videos(files: Sequence[File], form: RecordFormat, layout: Layout | None = None) -> Iterator[Video]:
    """Each video once, with the features of `layout` if one is given.

    After a bad record it yields no more, but reads on, so that its refusal names every bad file.
    """
    if layout:
        widths = {feature.name: feature.width for feature in layout.features}
        form = form.model_copy(update={"kind": layout.kind, "features": widths})
    problems, repeats = [], 0
    with closing(_Ids()) as seen:
        for file in files:
            for number, found in read_videos(file.uri, form):
                if isinstance(found, Video) and layout not in (None, found.layout):
                    found = BadRecord("other features", f"found {found.layout}", found.id)
                if isinstance(found, BadRecord):
                    problems.append(Problem(found.kind, file.uri, number, found.video_id, found.detail))
                elif not seen.add(found.id):
                    repeats += 1
                elif not problems:
                    yield found
    if problems:
        raise Refusal(f"Bad records{f' for a model of {layout}' if layout else ''}:\n{describe(problems)}")
    if not seen.count:
        raise Refusal(f"Expected videos, but every file is empty, such as {files[0].uri}")
    if repeats:
        warn(f"{counted(repeats, 'duplicate')} of a video id left out")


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
