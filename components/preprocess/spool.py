"""Where a shard's frames wait until their order is known, so that a shard of any size takes the same memory."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from filmgate import storage
from filmgate.data import Strip

BUFFER_BYTES = 1 << 18


class Place(NamedTuple):
    """Where one video's rows wait: in an open file, as strips that lie side by side."""

    descriptor: int
    strips: Sequence[Strip]

    def copy_to(self, matrix: np.ndarray, rows: np.ndarray) -> None:
        """Copies them to these `rows` of a matrix of bytes. Raises `EOFError` if the file has been cut short."""
        column = 0
        for offset, stride, width in self.strips:
            size = (len(rows) - 1) * stride + width
            data = os.pread(self.descriptor, size, offset)
            if len(data) < size:
                raise EOFError
            matrix[rows, column : column + width] = np.ndarray((len(rows), width), np.uint8, data, 0, (stride, 1))
            column += width


class Spool(ExitStack):
    """Gives each matrix a `Place`: where it already lies in the shard's own file, or else in a temporary one."""

    def __init__(self, shard_uri: str, folder: str) -> None:
        """`folder` is that of the part which is being made."""
        super().__init__()
        self._shard_uri = shard_uri
        self._file = tempfile.TemporaryFile(buffering=BUFFER_BYTES, dir=storage.scratch(folder))  # noqa: SIM115
        self.enter_context(self._file)
        self._size = 0

    @cached_property
    def _shard_descriptor(self) -> int:
        return self.enter_context(Path(self._shard_uri).open("rb")).fileno()

    def keep(self, matrix: np.ndarray, strips: Sequence[Strip] = ()) -> Place:
        """The place of a matrix [rows, width]. It is written out, unless it has `strips` in the shard's file."""
        if strips:
            return Place(self._shard_descriptor, strips)
        width = matrix.shape[1] * matrix.itemsize
        strip = Strip(self._size, width, width)
        self._size += self._file.write(matrix.ravel().data)
        return Place(self._file.fileno(), [strip])

    def flush(self) -> None:
        """Makes every place so far readable."""
        self._file.flush()
