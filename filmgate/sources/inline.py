"""Features that a table has for all its rows at once: in its own columns, or as one array beside it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from posixpath import splitext
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.data.problems import BadRecord
from filmgate.sources.arrays import ARRAY_SUFFIXES, ArrayFiles, array_faults, as_stored
from filmgate.storage.backend import File

BLOCK_BYTES = 4 << 20


def inline_arrays(columns: pa.Table) -> list[np.ndarray | str]:
    """Each row's features, from one column of lists or from a column for each dimension; or what is wrong with them."""
    if columns.num_columns == 1:
        return [_of_list(cell) for cell in columns[0]]
    matrix = np.stack([_numbers(column) for column in columns.columns], axis=1)
    rows: list[np.ndarray | str] = list(matrix)
    for row in np.flatnonzero(np.isnan(matrix).any(axis=1)).tolist():
        name = columns.column_names[np.isnan(matrix[row]).argmax()]
        rows[row] = f"{name}: expected a number, found {columns[name][row].as_py() or ''!r:.40}"
    return rows


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    """NaN where a cell has no number."""
    if not pa.types.is_floating(column.type):
        text = pc.replace_substring(pc.utf8_trim_whitespace(column.cast(pa.string())), ",", ".")
        column = pc.if_else(pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), text, None)
    return column.cast(pa.float32(), safe=False).to_numpy()


def _of_list(cell: pa.Scalar) -> np.ndarray | str:
    if not cell.is_valid:
        return "expected features, but the cell is empty"
    values, shape = cell.values, [len(cell.values)]
    while pa.types.is_nested(values.type):
        if values.null_count or len(sizes := pc.list_value_length(values).unique()) != 1:
            return "expected frames of one width"
        values, shape = values.flatten(), [*shape, sizes[0].as_py()]
    return as_stored(values.to_numpy(zero_copy_only=False).reshape(shape))


def matrix_beside(table: str) -> File | None:
    """The array of the table's name, or else the only array in its folder."""
    arrays = [
        file for file in storage.files_in(storage.parent(table)) if splitext(file.uri)[1].lower() in ARRAY_SUFFIXES
    ]
    found = [file for file in arrays if splitext(file.uri)[0] == splitext(table)[0]] or arrays
    return found[0] if len(found) == 1 else None


class MatrixRows:
    """Reads an array's rows in order, a block at a time."""

    def __init__(self, stored: Any) -> None:
        self._stored, self._first, self._block = stored, 0, np.empty(0)
        self._step = max(1, BLOCK_BYTES // (stored.dtype.itemsize * max(1, math.prod(stored.shape[1:]))))

    def __len__(self) -> int:
        return self._stored.shape[0]

    def __bool__(self) -> bool:
        return True

    def row(self, number: int) -> np.ndarray | str:
        if number >= len(self):
            return "the array has too few rows"
        if number >= self._first + len(self._block):
            self._first, self._block = number, as_stored(self._stored[number : number + self._step])
        return self._block[number - self._first]


@contextmanager
def matrix_rows(file: File) -> Iterator[MatrixRows]:
    try:
        with ArrayFiles() as files:
            with array_faults(file.uri):
                (stored,) = files.open(file, "", {}).values()
            if len(stored.shape) < 2 or stored.dtype.kind not in "fiub":
                raise BadRecord(
                    "bad array",
                    f"expected a row of numbers for each video in {file.uri}, found {stored.dtype} {stored.shape}",
                )
            yield MatrixRows(stored)
    except BadRecord as fault:
        raise InputError(fault.detail) from None
