"""Where a shard's frames wait until their order is known, so that a shard of any size takes the same memory."""

import os
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from filmgate import storage
from filmgate.base.errors import Replaced
from filmgate.data import Extent
from filmgate.sources.records.tfrecord import read_again

BUFFER_BYTES = 1 << 18


class InShard(NamedTuple):
    """One video's frames, which lie as they are in the shard's open file of records."""

    uri: str
    descriptor: int
    extent: Extent

    def copy_to(self, block: np.ndarray, rows: np.ndarray) -> None:
        """Copies the frames to these `rows` of `block` [rows, bytes]. The record is checked once more."""
        record = read_again(self.descriptor, self.extent.position, self.extent.size)
        if record is None:
            raise Replaced.file(self.uri)
        column = 0
        for offset, stride, width in self.extent.strips:
            block[rows, column : column + width] = np.ndarray((len(rows), width), np.uint8, record, offset, (stride, 1))
            column += width


class InSpool(NamedTuple):
    """One video's frames, which lie one after another in the open temporary file."""

    descriptor: int
    position: int

    def copy_to(self, block: np.ndarray, rows: np.ndarray) -> None:
        """Copies the frames to these `rows` of `block` [rows, bytes], a few at a time."""
        width = block.shape[1]
        count = max(1, BUFFER_BYTES // width)
        for first in range(0, len(rows), count):
            targets = rows[first : first + count]
            data = os.pread(self.descriptor, len(targets) * width, self.position + first * width)
            block[targets] = np.ndarray((len(targets), width), np.uint8, data)


Waiting = InShard | InSpool


class Spool(ExitStack):
    """Keeps frames for later: where they already lie in the shard's own file, or else in a temporary one."""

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

    def keep(self, frames: np.ndarray, extent: Extent | None = None) -> Waiting:
        """Keeps `frames` [frames, width]. They are written out, unless they have an `extent` in the shard's file."""
        if extent:
            return InShard(self._shard_uri, self._shard_descriptor, extent)
        waiting = InSpool(self._file.fileno(), self._size)
        self._size += self._file.write(frames.ravel().data)
        return waiting

    def flush(self) -> None:
        """Makes all that was kept so far readable."""
        self._file.flush()
