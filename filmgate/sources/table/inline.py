"""Features that a table has for all its rows at once: in its own columns, or as one array beside it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from posixpath import splitext
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.data.cells import cell_text
from filmgate.data.numbers import parse_number
from filmgate.data.problems import BadRecord
from filmgate.sources.arrays import ARRAY_SUFFIXES, ArrayFiles, array_faults, as_stored
from filmgate.storage.backend import File

BLOCK_BYTES = 4 << 20


def row_array(keys: Sequence[str], cells: Sequence[Any]) -> np.ndarray:
    """A row's features, from one cell with a list or a cell for each dimension. A `ValueError` says what is wrong."""
    if len(cells) == 1:
        return _of_list(cells[0])
    with suppress(ValueError, TypeError):
        values = np.array(cells, np.float64)
        if not np.isnan(values).any():
            return as_stored(values)
    return as_stored(np.array(list(map(_number, keys, cells))))


def _number(key: str, cell: object) -> float:
    with suppress(ValueError):
        number = parse_number(cell_text(cell), lone_mark="decimal")
        if not math.isnan(number):
            return number
    raise ValueError(f"{key}: expected a number, found {cell_text(cell)!r:.40}")


def _of_list(cell: pa.Scalar) -> np.ndarray:
    if not cell.is_valid:
        raise ValueError("expected features, but the cell is empty")
    values = cell.values
    shape = [len(values)]
    while pa.types.is_nested(values.type):
        widths = pc.list_value_length(values).unique()
        if values.null_count or len(widths) != 1:
            raise ValueError("expected frames of one width")
        shape.append(widths[0].as_py())
        values = values.flatten()
    return as_stored(values.to_numpy(zero_copy_only=False).reshape(shape))


def matrix_beside(table: str) -> File | None:
    """The array of the table's name, or else the only array in its folder."""
    files = storage.files_in(storage.parent(table))
    arrays = [file for file in files if splitext(file.uri)[1].lower() in ARRAY_SUFFIXES]
    candidates = [file for file in arrays if splitext(file.uri)[0] == splitext(table)[0]] or arrays
    return candidates[0] if len(candidates) == 1 else None


class MatrixRows:
    """Reads an array's rows in order, a block at a time."""

    def __init__(self, stored: Any) -> None:
        self._stored = stored
        self._first = 0
        self._block = np.empty(0)
        row_bytes = stored.dtype.itemsize * max(1, math.prod(stored.shape[1:]))
        self._block_rows = max(1, BLOCK_BYTES // row_bytes)

    def __len__(self) -> int:
        return self._stored.shape[0]

    def row(self, number: int) -> np.ndarray:
        """The row of this number, from 0, which must be no earlier than the last one asked for."""
        if number >= len(self):
            raise ValueError("the array has too few rows")
        if number >= self._first + len(self._block):
            self._first = number
            self._block = as_stored(self._stored[number : number + self._block_rows])
        return self._block[number - self._first]


@contextmanager
def matrix_rows(file: File) -> Iterator[MatrixRows]:
    """Opens an array that has a row for each video of a table."""
    try:
        with ArrayFiles() as files:
            with array_faults(file.uri):
                (stored,) = files.open(file, "", {}).values()
            if len(stored.shape) < 2 or stored.dtype.kind not in "fiub":
                expected = f"expected a row of numbers for each video in {file.uri}"
                raise InputError(f"{expected}, found {stored.dtype} {stored.shape}")
            yield MatrixRows(stored)
    except BadRecord as fault:
        raise InputError(fault.detail) from None
