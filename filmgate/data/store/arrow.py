"""Uncompressed Arrow files, which are read by mapping them into memory."""

import mmap
import os
from collections.abc import Iterable
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.base.digests import format_checksum, joined_crc32c
from filmgate.data.store.blocks import BLOCKS, BlockTable, Stripe
from filmgate.storage.bulk_file import BulkFile

ADVISED_BYTES = 128 << 10


def write_table(uri: str, table: pa.Table) -> None:
    """Writes a table as one record batch."""
    with storage.staged(uri) as path, pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_table(uri: str) -> pa.Table:
    """Reads a whole table into memory."""
    return pa.ipc.open_file(pa.py_buffer(storage.read_bytes(uri))).read_all()


def write_matrix(uri: str, blocks: Iterable[np.ndarray], width: int, dtype: str, stripes: int = 1) -> str:
    """Writes a matrix from its blocks [rows, width], each as one record batch, and the table of its stripes.

    With several `stripes`, each block's rows must be at their `striped_places`. Returns the file's checksum.
    """
    schema = pa.schema({"frame": pa.list_(pa.from_numpy_dtype(np.dtype(dtype)), width)})
    written = []
    first_row = 0
    with storage.staged(uri) as path:
        with BulkFile(path) as file, pa.ipc.new_file(file, schema) as writer:
            for block in blocks:
                values = block.reshape(-1)
                writer.write_batch(pa.record_batch([pa.FixedSizeListArray.from_arrays(values, width)], schema=schema))
                # The values end the batch, but for padding to a multiple of 8 bytes.
                padding = -values.nbytes % 8
                offset = file.tell() - values.nbytes - padding
                for rows in _stripe_rows(range(first_row, first_row + len(block)), stripes):
                    piece, values = np.split(values, [len(rows) * width])
                    crc32c = google_crc32c.value(piece.view(np.uint8))
                    written.append(Stripe(rows.start, len(rows), offset, piece.nbytes, crc32c))
                    offset += piece.nbytes
                first_row += len(block)
        checksum = _file_checksum(path, written)
    storage.write_bytes(uri + BLOCKS, BlockTable(stripes=stripes, blocks=written).encode())
    return checksum


def striped_places(block_rows: range, stripes: int) -> np.ndarray:
    """[rows] where each row lies in a block that holds these rows of a matrix."""
    places = np.empty(len(block_rows), np.intp)
    filled = 0
    for rows in _stripe_rows(block_rows, stripes):
        places[rows.start - block_rows.start :: stripes] = np.arange(filled, filled + len(rows))
        filled += len(rows)
    return places


def _stripe_rows(block_rows: range, stripes: int) -> list[range]:
    """The rows of each stripe of a block, in the file's order."""
    firsts = [block_rows.start + (stripe - block_rows.start) % stripes for stripe in range(stripes)]
    return [range(first, block_rows.stop, stripes) for first in firsts]


def _file_checksum(path: Path, stripes: Iterable[Stripe]) -> str:
    """A matrix file's checksum, from those of its stripes. Only Arrow's own bytes around them are read."""
    crc32c = 0
    with path.open("rb") as file:
        for stripe in stripes:
            crc32c = google_crc32c.extend(crc32c, file.read(stripe.offset - file.tell()))
            crc32c = joined_crc32c(crc32c, stripe.checksum, stripe.size)
            file.seek(stripe.size, os.SEEK_CUR)
        crc32c = google_crc32c.extend(crc32c, file.read())
        return format_checksum(file.tell(), crc32c)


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
