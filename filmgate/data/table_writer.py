"""Writes tables, a batch of rows at a time, as CSV or Parquet."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from filmgate import storage
from filmgate.data.cells import as_text
from filmgate.data.tables import is_parquet

ROW_GROUP_BYTES = 64 << 20
Write = Callable[[Sequence[object]], object]
"""Takes some rows, as a sequence of columns."""


@contextmanager
def table_writer(uri: str, schema: pa.Schema, guarded: bool = True) -> Iterator[Write]:
    """Gives a function that adds rows to the table at `uri`. The file appears only once it is whole.

    In a CSV, text that a spreadsheet would run is guarded, unless the caller has made it safe in another way.
    """
    with storage.staged(uri) as path:
        writer = _parquet_file(path, schema) if is_parquet(uri) else _csv_file(path, schema, guarded)
        with writer as write:
            yield lambda columns: write(pa.table(list(columns), schema=schema))


def save_table(uri: str, table: pa.Table) -> None:
    """Writes a whole table, as Parquet if the name says so, and else as CSV."""
    with table_writer(uri, table.schema) as write:
        write(table.columns)


def text_schema(names: Sequence[str]) -> pa.Schema:
    """The schema of a table whose columns are all text."""
    return pa.schema([(name, pa.string()) for name in names])


def csv_rows(table: pa.Table, separator: str = ",", guarded: bool = True) -> bytes:
    """A table's rows as lines of CSV, with no header."""
    columns = [_cells(column, guarded) for column in table.columns]
    # The csv module sees no need to quote these, but readers would lose a space or split the row.
    needs_quotes = np.zeros(len(table), bool)
    for column in table.columns:
        if pa.types.is_string(column.type):
            needs_quotes |= pc.match_substring_regex(column, "^ |\r").fill_null(False).to_numpy()

    text = io.StringIO()
    plain = csv.writer(text, delimiter=separator, lineterminator="\n")
    quoted = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row, is_quoted in zip(zip(*columns, strict=True), needs_quotes.tolist(), strict=True):
        writer = quoted if is_quoted else plain
        writer.writerow(row)
    return text.getvalue().encode()


def _cells(column: pa.ChunkedArray, guarded: bool) -> list[str]:
    """A column as text. A list's items have spaces between them, and a null is empty."""
    if pa.types.is_list(column.type):
        text = pc.binary_join(column.cast(pa.list_(pa.string())), " ")
    else:
        text = column.cast(pa.string())
    cells = text.fill_null("").to_numpy().tolist()
    if guarded and pa.types.is_string(column.type):
        return [as_text(cell) for cell in cells]
    return cells


@contextmanager
def _csv_file(path: Path, schema: pa.Schema, guarded: bool) -> Iterator[Callable[[pa.Table], object]]:
    header = pa.table([[name] for name in schema.names], schema=text_schema(schema.names))
    with path.open("wb") as file:
        file.write(csv_rows(header))
        yield lambda table: file.write(csv_rows(table, guarded=guarded))


@contextmanager
def _parquet_file(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], object]]:
    """Row groups are large, since the writer keeps notes on every column of each."""
    waiting = [schema.empty_table()]
    waiting_bytes = 0

    def write(table: pa.Table) -> None:
        nonlocal waiting_bytes
        waiting.append(table)
        waiting_bytes += table.nbytes
        if waiting_bytes >= ROW_GROUP_BYTES:
            writer.write_table(pa.concat_tables(waiting))
            del waiting[1:]
            waiting_bytes = 0

    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        yield write
        writer.write_table(pa.concat_tables(waiting))
