"""Uncompressed Arrow files, which are read by mapping them into memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from filmgate import storage


def write_table(uri: str, table: pa.Table) -> None:
    with storage.staged(uri) as path, pa.OSFile(str(path), "wb") as file:
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table.combine_chunks())


def read_table(uri: str) -> pa.Table:
    return pa.ipc.open_file(pa.py_buffer(storage.read_bytes(uri))).read_all()


def write_matrix(uri: str, blocks: Iterable[np.ndarray], width: int, dtype: str) -> None:
    """Writes a matrix a block of rows at a time, each block as one record batch."""
    schema = pa.schema({"frame": pa.list_(pa.from_numpy_dtype(np.dtype(dtype)), width)})
    with storage.staged(uri) as path, pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for block in blocks:
            rows = pa.FixedSizeListArray.from_arrays(block.reshape(-1), width)
            writer.write_batch(pa.record_batch([rows], schema=schema))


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
        edges = np.searchsorted(rows[:, 0], self._starts)
        for block, start, low, high in zip(self._blocks, self._starts, edges, edges[1:], strict=False):
            if low < high:
                # In its default mode, `take` copies through a buffer of its own.
                np.take(block, rows[low:high] - start, axis=0, out=out[low:high], mode="clip")
