"""Uncompressed Arrow files, which are read by mapping them into memory."""

import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.runtime import Document

BLOCKS = ".blocks.json"
"""Added to a matrix file's name, it names the table of its blocks."""


@dataclass(frozen=True)
class Block:
    """Some rows of a matrix file, and where their values lie in it."""

    first: int
    rows: int
    offset: int
    size: int
    checksum: int


class BlockTable(Document):
    """With this, one block can be downloaded and checked without the rest of its file."""

    blocks: list[Block]


def write_table(uri: str, table: pa.Table) -> None:
    with storage.staged(uri) as path, pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_table(uri: str) -> pa.Table:
    return pa.ipc.open_file(pa.py_buffer(storage.read_bytes(uri))).read_all()


def write_matrix(uri: str, blocks: Iterable[np.ndarray], width: int, dtype: str) -> None:
    """Writes a matrix a block of rows at a time, each block as one record batch."""
    schema = pa.schema({"frame": pa.list_(pa.from_numpy_dtype(np.dtype(dtype)), width)})
    table, first = [], 0
    with storage.staged(uri) as path, pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for block in blocks:
            rows = pa.FixedSizeListArray.from_arrays(block.reshape(-1), width)
            writer.write_batch(pa.record_batch([rows], schema=schema))
            # The values end the batch, but for padding to a multiple of 8 bytes.
            offset = file.tell() - block.nbytes - -block.nbytes % 8
            table.append(Block(first, len(block), offset, block.nbytes, _checksum(block)))
            first += len(block)
    storage.write_bytes(uri + BLOCKS, BlockTable(blocks=table).encode())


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


def by_block(rows: np.ndarray, starts: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Each block that holds any of `rows` [videos, frames], with those videos, which are in the file's order.

    `starts` has the first row of each block, and then the row count.
    """
    edges = np.searchsorted(rows[:, 0], starts)
    for block in np.flatnonzero(np.diff(edges)).tolist():
        yield block, slice(edges[block], edges[block + 1])


def take_rows(block: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    # In its default mode, `take` copies through a buffer of its own.
    np.take(block, rows, axis=0, out=out, mode="clip")


class Matrix:
    """The rows of a matrix file, still on the disk."""

    def __init__(self, path: Path) -> None:
        with pa.memory_map(str(path)) as file:
            reader = pa.ipc.open_file(file)
            columns = [reader.get_batch(i).column(0) for i in range(reader.num_record_batches)]
        self._blocks = [column.values.to_numpy().reshape(len(column), -1) for column in columns]
        self._starts = np.cumsum([0, *map(len, columns)])

    def take(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Copies `rows` [videos, frames] to `out`. The videos must be in the file's order."""
        for block, videos in by_block(rows, self._starts):
            take_rows(self._blocks[block], rows[videos] - self._starts[block], out[videos])

    def page_in(self, rows: range) -> None:
        """Brings rows into memory by reading one value from each page, which costs little if they are there."""
        for block, start in zip(self._blocks, self._starts, strict=False):
            values = block[max(0, rows.start - int(start)) : max(0, rows.stop - int(start))].reshape(-1)
            values[:: mmap.PAGESIZE // values.itemsize].max(initial=0)
