"""Writes tables, a batch at a time, as CSV or Parquet."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from filmgate import storage
from filmgate.data.spreadsheet import as_text

ROW_GROUP_BYTES = 64 << 20
Write = Callable[[Sequence[object]], None]
"""Takes some rows, as a sequence of columns."""


def is_parquet(uri: str) -> bool:
    return uri.lower().endswith(".parquet")


@contextmanager
def table_writer(uri: str, schema: pa.Schema) -> Iterator[Write]:
    """The file appears only once it is whole."""
    writer = _parquet if is_parquet(uri) else _csv
    with storage.staged(uri) as path, path.open("wb") as file, writer(file, schema) as write:
        yield lambda columns: write(pa.table(list(columns), schema=schema))


@contextmanager
def output_stream(output: str) -> Iterator[TextIO]:
    """A CSV file that appears only once it is whole."""
    with storage.staged(output) as path, path.open("w", encoding="utf-8", newline="") as stream:
        yield stream


def save_table(uri: str, table: pa.Table) -> None:
    with table_writer(uri, table.schema) as write:
        write(table.columns)


@contextmanager
def _parquet(file: BinaryIO, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Row groups are large, since the writer keeps notes on every column of each."""
    waiting: list[pa.Table] = []

    def write(table: pa.Table) -> None:
        waiting.append(table)
        if sum(map(len, waiting)) * table.nbytes >= ROW_GROUP_BYTES * max(1, len(table)):
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()

    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        yield write
        writer.write_table(pa.concat_tables([schema.empty_table(), *waiting]))


@contextmanager
def _csv(file: BinaryIO, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    csv.writer(header := io.StringIO()).writerow(map(as_text, schema.names))
    file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    options = pyarrow.csv.WriteOptions(include_header=False)
    yield lambda table: pyarrow.csv.write_csv(pa.table(list(map(_cells, table.columns)), schema.names), file, options)


def _cells(column: pa.ChunkedArray) -> object:
    if pa.types.is_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), " ")
    return pa.array(map(as_text, column.to_pylist()), pa.string()) if pa.types.is_string(column.type) else column
