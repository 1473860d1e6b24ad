"""Uncompressed Arrow files, which are read by mapping them into memory."""

import mmap
import os
from collections.abc import Iterable
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.data.store.blocks import BLOCKS, BlockTable, Stripe

ADVISED_BYTES = 128 << 10
CHECKSUM_BYTES = 64 << 10


def write_table(uri: str, table: pa.Table) -> None:
    """Writes a table as one record batch."""
    with storage.staged(uri) as path, pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_table(uri: str) -> pa.Table:
    """Reads a whole table into memory."""
    return pa.ipc.open_file(pa.py_buffer(storage.read_bytes(uri))).read_all()


def write_matrix(uri: str, blocks: Iterable[np.ndarray], width: int, dtype: str, stripes: int = 1) -> None:
    """Writes a matrix from its blocks [rows, width], each as one record batch, and the table of its stripes."""
    schema = pa.schema({"frame": pa.list_(pa.from_numpy_dtype(np.dtype(dtype)), width)})
    written = []
    first_row = 0
    buffer = np.empty((0, width), dtype)
    with storage.staged(uri) as path, pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for block in blocks:
            starts = [(stripe - first_row) % stripes for stripe in range(stripes)]
            pieces = [block[start::stripes] for start in starts]
            if stripes > 1:
                if len(buffer) < len(block):
                    buffer = np.empty_like(block)
                block = np.concatenate(pieces, out=buffer[: len(block)])
            rows = pa.FixedSizeListArray.from_arrays(block.reshape(-1), width)
            writer.write_batch(pa.record_batch([rows], schema=schema))

            # The values end the batch, but for padding to a multiple of 8 bytes.
            padding = -block.nbytes % 8
            offset = file.tell() - block.nbytes - padding
            piece_ends = np.cumsum([len(piece) for piece in pieces])
            for start, piece in zip(starts, np.split(block, piece_ends[:-1]), strict=True):
                written.append(Stripe(first_row + start, len(piece), offset, piece.nbytes, _checksum(piece)))
                offset += piece.nbytes
            first_row += len(block)
    storage.write_bytes(uri + BLOCKS, BlockTable(stripes=stripes, blocks=written).encode())


def is_whole_matrix(uri: str) -> bool:
    """Whether a matrix matches its checksums. In a bucket it need only be there, since downloads are checked."""
    stripes = BlockTable.read(uri + BLOCKS).blocks
    if not storage.is_local(uri):
        return storage.exists(uri)
    with pa.memory_map(uri) as file:
        pa.ipc.open_file(file)
        for stripe in stripes:
            if google_crc32c.value(file.read_at(stripe.size, stripe.offset)) != stripe.checksum:
                return False
    return True


def _checksum(block: np.ndarray) -> int:
    """The library takes only `bytes`, so the block is copied in pieces that stay in the processor's cache."""
    data = block.reshape(-1).view(np.uint8)
    checksum = 0
    for start in range(0, len(data), CHECKSUM_BYTES):
        checksum = google_crc32c.extend(checksum, data[start : start + CHECKSUM_BYTES].tobytes())
    return checksum


def take_rows(block: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Copies some rows of a block to `out`."""
    # In its default mode, `take` copies through a buffer of its own.
    np.take(block, rows, axis=0, out=out, mode="clip")


class Matrix:
    """The rows of a matrix file, still on the disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._table = BlockTable.read(f"{path}{BLOCKS}")
        with pa.memory_map(str(path)) as file:
            # Arrow has the kernel read ahead whatever it is asked for. One byte keeps the whole file mapped.
            start = file.read_buffer(1)
            self._bytes = np.frombuffer(pa.foreign_buffer(start.address, file.size(), start), np.uint8)

    def take(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Copies `rows` [videos, frames] to `out`. The videos must be in the file's order."""
        for block, videos in self._table.by_block(rows):
            stripes = self._table.stripes_of(block)
            values = self._bytes[stripes[0].offset : stripes[-1].offset + stripes[-1].size].view(out.dtype)
            take_rows(values.reshape(-1, out.shape[-1]), self._table.places(block, rows[videos]), out[videos])

    def page_in(self, rows: range) -> None:
        """Brings rows into memory by reading one value from each page, which costs little if they are there."""
        for stripe in self._table.holding(rows):
            start = self._offset_of(rows.start, stripe)
            stop = self._offset_of(rows.stop, stripe)
            if self._table.stripes > 1 and hasattr(os, "posix_fadvise"):
                _ask_for(self._path, start, stop)
            self._bytes[start : stop : mmap.PAGESIZE].max(initial=0)

    def _offset_of(self, row: int, stripe: Stripe) -> int:
        """Where a stripe's values begin, of the rows from `row` on."""
        rows_before = -((stripe.first - row) // self._table.stripes)
        return stripe.offset + min(max(0, rows_before), stripe.rows) * (stripe.size // stripe.rows)


def _ask_for(path: Path, start: int, stop: int) -> None:
    """Left to its page faults, the kernel would read ahead into the next stripe. It heeds only small requests whole."""
    with path.open("rb") as file:
        for offset in range(start, stop, ADVISED_BYTES):
            os.posix_fadvise(file.fileno(), offset, min(ADVISED_BYTES, stop - offset), os.POSIX_FADV_WILLNEED)
