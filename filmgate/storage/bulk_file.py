"""Writes a large local file past the kernel's page cache, whose new pages are most of a write's CPU time."""

import errno
import fcntl
import io
import mmap
import os
from pathlib import Path
from typing import Any

import numpy as np

CHUNK_BYTES = 4 << 20
"""A multiple of any disk's sector, and small enough for the processor's cache."""
_DIRECT = getattr(os, "O_DIRECT", 0)


class BulkFile(io.RawIOBase):
    """A new file, to write from its start to its end.

    Each whole chunk goes straight to the disk, if the file system allows that. The rest is written as usual, and so is
    all of a small file, which therefore stays in memory for its first reader.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=0)
        spare = np.empty(CHUNK_BYTES + mmap.PAGESIZE, np.uint8)
        to_page_edge = -spare.ctypes.data % mmap.PAGESIZE
        self._chunk = spare[to_page_edge : to_page_edge + CHUNK_BYTES].data
        self._size = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        while rest:
            filled = self._size % CHUNK_BYTES
            taken = min(len(rest), CHUNK_BYTES - filled)
            self._chunk[filled : filled + taken] = rest[:taken]
            rest = rest[taken:]
            self._size += taken
            if filled + taken == CHUNK_BYTES:
                written = self._write_directly(self._chunk)
                self._write_cached(self._chunk[written:])
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._file:
                self._write_cached(self._chunk[: self._size % CHUNK_BYTES])

    def _write_directly(self, data: memoryview) -> int:
        """Returns how many bytes were written: none where the file system has no such writes."""
        flags = fcntl.fcntl(self._file, fcntl.F_GETFL)
        try:
            fcntl.fcntl(self._file, fcntl.F_SETFL, flags | _DIRECT)
            return self._file.write(data)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return 0
        finally:
            fcntl.fcntl(self._file, fcntl.F_SETFL, flags)

    def _write_cached(self, data: memoryview) -> None:
        while data:
            data = data[self._file.write(data) :]
