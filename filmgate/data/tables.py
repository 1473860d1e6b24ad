"""A CSV or a Parquet file as batches of Arrow columns. A CSV's cells are all text."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.base.names import column_key
from filmgate.data.spreadsheet import (
    NOT_UTF8,
    Header,
    find_header,
    first_lines,
    fitted,
    require_distinct,
    split_rows,
    utf8_text,
)

TABLE_NAME = re.compile(r"\.([ct]sv|parquet)$", re.IGNORECASE)
ROW_BYTES = 1 << 20
"""A CSV is read in blocks of this size, so a row of up to so many bytes is always read."""
PARQUET_ROWS = 256

Batch = tuple[list[int], pa.Table]
"""The line of each row (in Parquet, its number), and the rows, with each column under its key."""


@dataclass(frozen=True)
class Table:
    uri: str
    path: Path
    header: Header
    schema: pa.Schema | None = None
    """Of a Parquet file."""

    def batches(self, keys: list[str]) -> Iterator[Batch]:
        """The rows below the header, empty ones too, in some of the columns."""
        try:
            yield from self._parquet(keys) if self.schema else self._csv(keys)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
                raise InputError(NOT_UTF8.format(self.uri)) from None
            if "straddl" in str(error):
                raise InputError(
                    f"{self.uri} has a row of over {ROW_BYTES >> 20} MB, or a quote that is never closed."
                ) from None
            raise InputError(f"{self.uri} cannot be read: {error}") from None

    def _parquet(self, keys: list[str]) -> Iterator[Batch]:
        names, done = dict(zip(self.header.keys, self.header.names, strict=True)), 0
        with pq.ParquetFile(self.path, buffer_size=ROW_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(PARQUET_ROWS, columns=[names[key] for key in keys], use_threads=False):
                lines = range(done + 1, (done := done + len(batch)) + 1)
                yield list(lines), pa.table({key: batch[names[key]] for key in keys})

    def _csv(self, keys: list[str]) -> Iterator[Batch]:
        header, uneven = self.header, deque[csv.InvalidRow]()
        numbers, places = [str(place) for place in range(len(header.names))], list(map(header.keys.index, keys))

        def set_aside(row: csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        if not self._has_rows():
            return
        reader = csv.open_csv(
            pa.OSFile(str(self.path)),
            csv.ReadOptions(use_threads=False, block_size=ROW_BYTES, skip_rows=header.line, column_names=numbers),
            csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string())),
        )
        done, line, checked = header.line, header.line + 1, False
        for batch in chain(reader, [pa.RecordBatch.from_pylist([], reader.schema)]):
            rows = self._with_uneven(pa.table(batch), uneven, done, line - done - 1)
            heights = 1 + np.sum([pc.count_substring(column, "\n").to_numpy() for column in rows.columns], axis=0)
            if not checked and (checked := bool((heights > 1).any())):
                self._require_closed_quotes()
            lines = line + np.cumsum(heights) - heights
            done, line = done + len(rows), line + int(heights.sum())
            yield (
                lines.tolist(),
                pa.table({key: _unquoted(rows[place]) for key, place in zip(keys, places, strict=True)}),
            )

    def _with_uneven(self, rows: pa.Table, uneven: deque[csv.InvalidRow], done: int, breaks: int) -> pa.Table:
        """Puts back, each in its place, the rows that Arrow set aside for having another number of cells."""
        places, found = list[int](), list[list[str]]()
        while uneven and uneven[0].number <= done + len(rows) + len(found) + 1:
            row = uneven.popleft()
            line, cells = next(split_rows([row.text], self.header, self.uri, row.number + breaks))
            places.append(row.number - done - 1 - len(found))
            found.append(fitted(cells, self.header, f"{self.uri}, line {line}"))
        if not found:
            return rows
        order = np.insert(np.arange(len(rows)), places, len(rows) + np.arange(len(found)))
        return pa.concat_tables([rows, pa.table(list(map(list, zip(*found, strict=True))), rows.schema)]).take(order)

    def _has_rows(self) -> bool:
        with self.path.open("rb") as file, utf8_text(file, self.uri) as text:
            return next(islice(iter(partial(text.readline, ROW_BYTES), ""), self.header.line, None), None) is not None

    def _require_closed_quotes(self) -> None:
        """Arrow would take every row after a stray quote for part of one cell."""
        with self.path.open("rb") as file, utf8_text(file, self.uri) as text:
            deque(split_rows(islice(text, self.header.line, None), self.header, self.uri, self.header.line + 1), 0)


def _unquoted(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow keeps the quotes of a cell that has a space before them."""
    spaced = pc.starts_with(column, ' "')
    if not pc.any(spaced).as_py():
        return column
    inner = pc.replace_substring(pc.replace_substring_regex(column, '^ "(.*)"$', r"\1"), '""', '"')
    return pc.if_else(spaced, inner, column)


@contextmanager
def open_table(uri: str, merit: Callable[[list[str]], int]) -> Iterator[Table | None]:
    """The header is the line whose column keys have most `merit`. Where none has any, there is no table."""
    with storage.fetched(uri) as path:
        schema = None
        if uri.lower().endswith(".parquet"):
            try:
                schema = pq.read_schema(path)
            except (pa.ArrowException, OSError, ValueError) as error:
                raise InputError(f"{uri} is not a whole Parquet file: {error}") from None
            header = Header(0, ",", schema.names) if merit(list(map(column_key, schema.names))) else None
        else:
            with path.open("rb") as file, utf8_text(file, uri) as text:
                header = find_header(first_lines(text), merit)
        if header:
            require_distinct(header, header.keys, uri)
        yield Table(uri, path, header, schema) if header else None


def cell_text(value: object) -> str:
    """Any cell as the text that a CSV would have for it."""
    if isinstance(value, list):
        return ";".join(map(cell_text, value))
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else "" if value is None else str(value)
    return text.strip()
