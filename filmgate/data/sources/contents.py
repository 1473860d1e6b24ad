"""Fingerprints of what files hold, so that one that is touched, copied or moved is still the same."""

from contextlib import suppress
from pathlib import Path

from pydantic import Field

from filmgate import storage
from filmgate.data.sources.row_groups import RowGroup
from filmgate.runtime import Damaged, Document, fingerprint
from filmgate.storage.backend import File

MEMO = "sources.json"


class _Memo(Document):
    checksums: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """For each local file, its size and times, and the checksum that it then had."""
    parts: dict[str, str] = Field(default_factory=dict)
    """For each part that the first release packed, today's name and then the name that it has."""


class Contents:
    """Reads each local file once, and remembers its checksum in the work folder. A bucket's listing has them."""

    def __init__(self, workdir: str) -> None:
        self._uri, self._memo = storage.join(workdir, MEMO), _Memo()
        with suppress(Damaged, FileNotFoundError):  # it only saves time
            self._memo = _Memo.read(self._uri)
        self._stored, self.released_parts = self._memo.encode(), self._memo.parts

    def of(self, file: File) -> str:
        """A row group's fingerprint covers its rows and their arrays' bytes."""
        if isinstance(file, RowGroup):
            return fingerprint([vars(row) | {"array": row.array and self.of(row.array)} for row in file.items])
        if not storage.is_local(file.uri):
            return storage.checksum(file)
        # Unlike the modification time, the change time cannot be set back.
        state = f"{file.size}-{file.stamp}-{Path(file.uri).stat().st_ctime_ns}"
        if self._memo.checksums.get(file.uri, ("", ""))[0] != state:
            self._memo.checksums[file.uri] = state, storage.checksum(file)
        return self._memo.checksums[file.uri][1]

    def save(self) -> None:
        for uri in [uri for uri in self._memo.checksums if not storage.exists(uri)]:
            del self._memo.checksums[uri]
        if (data := self._memo.encode()) != self._stored:
            storage.write_bytes(self._uri, data)
