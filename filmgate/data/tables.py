"""A CSV or a Parquet file, read row by row."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.data.csv_reader import (
    ROW_CHARACTERS,
    Header,
    HeaderScore,
    find_header,
    rows_below,
    table_lines,
    utf8_text,
)

TABLE_NAME = re.compile(r"\.([ct]sv|parquet)$", re.IGNORECASE)
PARQUET_ROWS = 256
PARQUET_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class Table(ABC):
    """A table whose file is on this machine, at `path`."""

    uri: str
    path: Path
    header: Header

    @abstractmethod
    def rows(self, keys: Sequence[str]) -> Iterator[tuple[int, Sequence[Any]]]:
        """Each row below the header, empty ones too: its line (in Parquet, its number), and its cells under `keys`.

        A CSV's cells are all text. Parquet's are Python values, but for arrays, which stay Arrow scalars.
        """

    @property
    def array_keys(self) -> list[str]:
        """The keys of the columns in which each cell is an array of features."""
        return []


class _CsvTable(Table):
    def rows(self, keys: Sequence[str]) -> Iterator[tuple[int, Sequence[Any]]]:
        place_of = {key: place for place, key in enumerate(self.header.keys)}
        places = [place_of[key] for key in keys]
        with self.path.open("rb") as file, utf8_text(file, self.uri) as text:
            for line, cells in rows_below(self.header, table_lines(text), self.uri, longest=ROW_CHARACTERS):
                yield line, [cells[place] for place in places]


@dataclass(frozen=True)
class _ParquetTable(Table):
    schema: pa.Schema

    def rows(self, keys: Sequence[str]) -> Iterator[tuple[int, Sequence[Any]]]:
        try:
            yield from enumerate(self._cells(keys), 1)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{self.uri} cannot be read: {error}") from None

    def _cells(self, keys: Sequence[str]) -> Iterator[Sequence[Any]]:
        name_of = dict(zip(self.header.keys, self.header.names, strict=True))
        names = [name_of[key] for key in keys]
        with pq.ParquetFile(self.path, buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(PARQUET_ROWS, columns=names, use_threads=False):
                yield from zip(*(_values(batch[name]) for name in names), strict=True)

    @property
    def array_keys(self) -> list[str]:
        return [key for key, kind in zip(self.header.keys, self.schema.types, strict=True) if _is_array(kind)]


def _values(column: pa.Array) -> list[Any]:
    if _is_array(column.type):
        return list(column)
    if pa.types.is_floating(column.type) and not column.null_count:
        return column.to_numpy().tolist()  # a wide table has millions, and Arrow converts them one by one
    return column.to_pylist()


def _is_array(kind: pa.DataType) -> bool:
    """Whether a type is a list, or lists of lists, of floats or bytes."""
    inner = getattr(kind, "value_type", None) if pa.types.is_nested(kind) else None
    return inner is not None and (pa.types.is_floating(inner) or inner == pa.uint8() or _is_array(inner))


def is_parquet(uri: str) -> bool:
    """Whether a table is Parquet, and not CSV, by its name."""
    return uri.lower().endswith(".parquet")


@contextmanager
def open_table(uri: str, score: HeaderScore) -> Iterator[Table | None]:
    """The table at a location, whose header is the line with the highest `score`; None if no line has any."""
    with storage.fetched(uri) as path:
        table = _open_parquet(uri, path, score) if is_parquet(uri) else _open_csv(uri, path, score)
        if table:
            table.header.require_distinct(table.header.keys, uri)
        yield table


def _open_csv(uri: str, path: Path, score: HeaderScore) -> Table | None:
    with path.open("rb") as file, utf8_text(file, uri) as text:
        header = find_header(table_lines(text), score)
    return _CsvTable(uri, path, header) if header else None


def _open_parquet(uri: str, path: Path, score: HeaderScore) -> Table | None:
    try:
        schema = pq.read_schema(path)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{uri} is not a whole Parquet file: {error}") from None
    header = Header(0, ",", schema.names)
    return _ParquetTable(uri, path, header, schema) if score(header.keys) else None
