"""Uncompressed Arrow files, which are read by mapping them into memory."""

import mmap
import os
from collections.abc import Iterable
from functools import reduce
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.data.store.blocks import BLOCKS, BlockTable, Stripe

ADVISED_BYTES = 128 << 10


def write_table(uri: str, table: pa.Table) -> None:
    with storage.staged(uri) as path, pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_table(uri: str) -> pa.Table:
    return pa.ipc.open_file(pa.py_buffer(storage.read_bytes(uri))).read_all()


def write_matrix(uri: str, blocks: Iterable[np.ndarray], width: int, dtype: str, stripes: int = 1) -> None:
    """Writes a matrix a block of rows at a time, each block as one record batch."""
    schema = pa.schema({"frame": pa.list_(pa.from_numpy_dtype(np.dtype(dtype)), width)})
    table, first, spare = [], 0, np.empty((0, width), dtype)
    with storage.staged(uri) as path, pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for block in blocks:
            starts = [(stripe - first) % stripes for stripe in range(stripes)]
            pieces = [block[start::stripes] for start in starts]
            if stripes > 1:
                spare = spare if len(spare) >= len(block) else np.empty_like(block)
                block = np.concatenate(pieces, out=spare[: len(block)])
            rows = pa.FixedSizeListArray.from_arrays(block.reshape(-1), width)
            writer.write_batch(pa.record_batch([rows], schema=schema))
            # The values end the batch, but for padding to a multiple of 8 bytes.
            offset = file.tell() - block.nbytes - -block.nbytes % 8
            for start, piece in zip(starts, np.split(block, np.cumsum(list(map(len, pieces)))), strict=False):
                table.append(Stripe(first + start, len(piece), offset, piece.nbytes, _checksum(piece)))
                offset += piece.nbytes
            first += len(block)
    storage.write_bytes(uri + BLOCKS, BlockTable(stripes=stripes, blocks=table).encode())


def is_whole_matrix(uri: str) -> bool:
    """In a bucket it only looks for the files, since each block is checked when it is downloaded."""
    blocks = BlockTable.read(uri + BLOCKS).blocks
    if not storage.is_local(uri):
        return storage.exists(uri)
    with pa.memory_map(uri) as file:
        pa.ipc.open_file(file)
        return all(google_crc32c.value(file.read_at(each.size, each.offset)) == each.checksum for each in blocks)


def _checksum(block: np.ndarray) -> int:
    """The library takes only `bytes`, so the block is copied in pieces that stay in the processor's cache."""
    data = block.reshape(-1).view(np.uint8)
    return reduce(google_crc32c.extend, (data[at : at + 2**16].tobytes() for at in range(0, len(data), 2**16)), 0)


def take_rows(block: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    # In its default mode, `take` copies through a buffer of its own.
    np.take(block, rows, axis=0, out=out, mode="clip")


class Matrix:
    """The rows of a matrix file, still on the disk."""

    def __init__(self, path: Path) -> None:
        self._path, self._table = path, BlockTable.read(f"{path}{BLOCKS}")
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
        step = self._table.stripes
        for stripe in self._table.holding(rows):
            first, end = (min(max(0, -((stripe.first - row) // step)), stripe.rows) for row in (rows.start, rows.stop))
            start, stop = (stripe.offset + row * (stripe.size // stripe.rows) for row in (first, end))
            if step > 1 and hasattr(os, "posix_fadvise"):
                _ask_for(self._path, start, stop)
            self._bytes[start : stop : mmap.PAGESIZE].max(initial=0)


def _ask_for(path: Path, start: int, stop: int) -> None:
    """Left to its page faults, the kernel would read ahead into the next stripe. It heeds only small requests whole."""
    with path.open("rb") as file:
        for at in range(start, stop, ADVISED_BYTES):
            os.posix_fadvise(file.fileno(), at, min(ADVISED_BYTES, stop - at), os.POSIX_FADV_WILLNEED)
