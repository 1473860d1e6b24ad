"""Fingerprints of what files hold, so that one that is touched, copied or moved is still the same."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from pydantic import Field

from filmgate import storage
from filmgate.data.sources.listing import Source
from filmgate.data.sources.rows import Row, RowGroup
from filmgate.runtime import Damaged, Document, fingerprint
from filmgate.storage.backend import File

MEMO = "sources.json"


class _Memo(Document):
    checksums: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """For each local file, its size and times, and the checksum that it then had."""
    parts: dict[str, str] = Field(default_factory=dict)
    """For each part that the first release packed, today's name and then the name that it has."""
    starts: list[str] = Field(default_factory=list)
    """The ids at which the last run's row groups began."""


class Contents:
    """Reads each local file once, and remembers its checksum in the work folder. A bucket's listing has them."""

    def __init__(self, workdir: str) -> None:
        self._uri, self._memo = storage.join(workdir, MEMO), _Memo()
        with suppress(Damaged, FileNotFoundError):  # it only saves time
            self._memo = _Memo.read(self._uri)
        self._stored, self.released_parts = self._memo.encode(), self._memo.parts

    @property
    def starts(self) -> list[str]:
        return self._memo.starts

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
            files = {
                "array": row.array and self.of(row.array),
                "features": {k: self.of(x) for k, x in row.features.items()},
            }
            number = row.number - group.first_number if numbered else 0
            return row.described() | files | {"number": number, "fields": sorted(row.fields.items())}

        return list(map(content, group.rows()))

    def of(self, file: File) -> str:
        """A row group's fingerprint covers its rows and their files' bytes, and not where in the table they are."""
        if isinstance(file, RowGroup):
            return fingerprint(self._rows(file, numbered=True))
        if not storage.is_local(file.uri):
            return storage.checksum(file)
        # Unlike the modification time, the change time cannot be set back.
        state = f"{file.size}-{file.stamp}-{Path(file.uri).stat().st_ctime_ns}"
        if self._memo.checksums.get(file.uri, ("", ""))[0] != state:
            self._memo.checksums[file.uri] = state, storage.checksum(file)
        return self._memo.checksums[file.uri][1]

    def save(self, sources: Sequence[Source]) -> None:
        self._memo.starts[:] = [source.first_id for source in sources if source.first_id]
        for uri in [uri for uri in self._memo.checksums if not storage.exists(uri)]:
            del self._memo.checksums[uri]
        if (data := self._memo.encode()) != self._stored:
            storage.write_bytes(self._uri, data)
