"""Fingerprints of what files hold, so that one that is touched, copied or moved is still the same."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from pydantic import Field

from filmgate import storage
from filmgate.base.errors import Damaged, Replaced
from filmgate.base.fingerprints import fingerprint
from filmgate.sources.listing import Source
from filmgate.sources.rows import Row, RowGroup, files_behind
from filmgate.storage.backend import File
from filmgate.storage.documents import Document

MEMO = "sources.json"
THREADS = 8
THREADED_BYTES = 1 << 20
"""A smaller local file is read sooner than it is handed to a thread."""
SAVE_SECONDS = 60


class _Memo(Document):
    format: int = 2
    digests: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """For each file, its size and times or generation, and the digest that it then had."""
    starts: list[str] = Field(default_factory=list)
    """The ids at which the last run's row groups began."""


class Contents:
    """Reads each file once, and remembers its digest in the work folder."""

    def __init__(self, workdir: str) -> None:
        self._uri = storage.join(workdir, MEMO)
        self._memo = _Memo()
        with suppress(Damaged, FileNotFoundError):  # it only saves time
            self._memo = _Memo.read(self._uri).model_copy(update={"format": self._memo.format})
        self._stored = self._memo.encode()
        self._current: dict[File, str] = {}

    @property
    def starts(self) -> list[str]:
        return self._memo.starts

    def read_new(self, sources: Iterable[File]) -> None:
        """Reads the new files behind some sources, several at a time. A kill loses at most a minute of that."""
        files = {file for source in sources for file in files_behind(source)}
        slow = [file for file in files if file.size >= THREADED_BYTES or not storage.is_local(file.uri)]
        saved = time.monotonic()
        pool = ThreadPoolExecutor(THREADS)
        try:
            for _ in pool.map(self.of, slow):
                if time.monotonic() > saved + SAVE_SECONDS:
                    self._write()
                    saved = time.monotonic()
        finally:
            pool.shutdown(cancel_futures=True)

    def of_data(self, sources: Sequence[Source]) -> list[tuple[str, str]]:
        """Each file's fingerprint and role, whatever its name and however its rows are grouped."""
        held = set()
        for (_, role), same in groupby(sources, lambda source: (source.file.uri, source.role)):
            digest = hashlib.sha256()
            for file in (source.file for source in same):
                for each in self._rows(file) if isinstance(file, RowGroup) else [self.of(file)]:
                    digest.update(repr(each).encode())
            held.add((digest.hexdigest(), role))
        return sorted(held)

    def _rows(self, group: RowGroup, numbered: bool = False) -> list[object]:
        def content(row: Row) -> object:
            return vars(row) | {
                "array": row.array and self.of(row.array),
                "features": {name: self.of(file) for name, file in row.features.items()},
                "number": row.number - group.first_number if numbered else 0,
                "fields": sorted(row.fields.items()),
            }

        return list(map(content, group.rows()))

    def of(self, file: File) -> str:
        """A file's digest; or a fingerprint of a row group's rows and their files' bytes, wherever in the table."""
        if isinstance(file, RowGroup):
            return fingerprint(self._rows(file, numbered=True))
        if file not in self._current:
            try:
                self._current[file] = self._digest(file)
            except (FileNotFoundError, Replaced):
                # The step that wants its bytes will go on without it.
                self._current[file] = fingerprint("gone", file)
        return self._current[file]

    def _digest(self, file: File) -> str:
        state = f"{file.size}-{file.stamp}"
        if storage.is_local(file.uri):
            # Unlike the modification time, the change time cannot be set back.
            state += f"-{Path(file.uri).stat().st_ctime_ns}"
        known_state, digest = self._memo.digests.get(file.uri, ("", ""))
        if known_state != state:
            digest = storage.digest(file)
            self._memo.digests[file.uri] = state, digest
        return digest

    def with_digests(self, source: File) -> File:
        """The same source, in which each row of a video file has that file's digest."""
        if not (isinstance(source, RowGroup) and source.has_clips):
            return source
        rows = [replace(row, digest=self.of(row.video_file)) if row.video_file else row for row in source.rows()]
        return source.with_rows(rows)

    def save(self, sources: Sequence[Source]) -> None:
        self._memo.starts[:] = [source.first_id for source in sources if source.first_id]
        # Asking a bucket would take a request for each object, so its entries stay.
        unused = self._memo.digests.keys() - {file.uri for file in self._current}
        for uri in unused:
            if storage.is_local(uri) and not storage.exists(uri):
                del self._memo.digests[uri]
        self._write()

    def _write(self) -> None:
        # Threads may still be adding digests.
        data = self._memo.model_copy(update={"digests": self._memo.digests.copy()}).encode()
        if data != self._stored:
            storage.write_bytes(self._uri, data)
            self._stored = data
