"""A table that lists videos: an id, labels and any fields, with each one's features in it or beside it."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import islice
from posixpath import splitext
from typing import Any
from unicodedata import normalize

import numpy as np

from filmgate.base.console import counted
from filmgate.base.errors import InputError
from filmgate.base.names import column_key
from filmgate.config.data import RecordFormat
from filmgate.data.field_types import FIELD_TYPES
from filmgate.data.number_style import NumberStyle
from filmgate.data.spreadsheet import from_text, is_total
from filmgate.data.tables import Table, cell_text, open_table
from filmgate.data.timed_labels import NO_EVENTS, Label, Span, clock_seconds
from filmgate.sources.clips import extracted_beside
from filmgate.sources.columns import FILE_KEYS, ID_KEYS, OTHER_ID_KEYS, choose_columns, header_merit
from filmgate.sources.inline import inline_arrays, matrix_beside, matrix_rows
from filmgate.sources.label_cells import LONGEST_NAME, TIMED_LAST, LabelCells
from filmgate.sources.locator import Locator
from filmgate.sources.reading import Reading
from filmgate.sources.rows import Row, RowGroup, row_groups
from filmgate.storage.backend import File

MAX_ROWS = 500_000
MAX_DISTINCT_LABELS = 20_000
"""How many distinct cells decide how a label column is read."""
PROBED_ROWS = 20

Cells = dict[str, Any]


def read_table(file: File, form: RecordFormat, reading: Reading) -> list[RowGroup]:
    with open_table(file.uri, lambda keys: header_merit(keys, form)) as table:
        if table is None:
            raise InputError(f"{file.uri}: expected a header with a column such as id, video_id or file, found none.")
        reader = _TableReader(table, form, reading)
        first, *rest = row_groups(file.uri, reader.rows(), reading.starts, reading.values)
    described = replace(first, reading=reader.columns.describe(table), notices=tuple(reader.notices))
    clips = extracted_beside(file.uri)
    return [replace(group, clips=clips) for group in (described, *rest)]


def lists_files(file: File, form: RecordFormat) -> bool:
    """Whether a table leads to any array or video, as a table of notes or of classes does not."""
    try:
        return any(row.files for row in read_table(file, form, Reading(labels=False, values=False))[0].rows())
    except InputError:
        return False


class _TableReader:
    def __init__(self, table: Table, form: RecordFormat, reading: Reading) -> None:
        self._table, self._form, self._reading = table, form, reading
        self._locator, self.notices = Locator(table.uri, form), list[str]()
        keys = [key for key in table.header.keys if key]
        probed = [key for key in keys if key in (column_key(form.id_key or ""), *ID_KEYS, *OTHER_ID_KEYS, *FILE_KEYS)]
        first = [cells for _, cells, _ in islice(self._cells(probed), PROBED_ROWS)] if probed else []

        def locates(id_key: str, file_key: str) -> bool:
            places = (
                self._locator.locate(self._id(cells, id_key, file_key), cells.get(file_key, "")) for cells in first
            )
            return any("fault" not in place for place in places)

        self.columns = columns = choose_columns(table, form, reading, locates)
        self._keys = [key for key in keys if key not in {*columns.features}]
        self._matrix = None if columns.features or locates(columns.id, columns.file) else matrix_beside(table.uri)
        self._survey()

    def _cells(self, keys: list[str], features: tuple[str, ...] = ()) -> Iterator[tuple[int, Cells, Any]]:
        """Each row that is not empty: its line, its cells that are not, and any features."""
        for lines, batch in self._table.batches([*keys, *features]):
            columns = [batch[key].to_pylist() for key in keys]
            arrays = inline_arrays(batch.select(features)) if features else [None] * len(lines)
            for line, inline, *values in zip(lines, arrays, *columns, strict=True):
                cells = {
                    key: _text(value) for key, value in zip(keys, values, strict=True) if value not in (None, "", [])
                }
                if cells := {key: cell for key, cell in cells.items() if cell}:
                    yield line, cells, inline

    def _id(self, cells: Cells, id_key: str, file_key: str) -> str:
        if id_key:
            return cell_text(cells.get(id_key) or cells.get("videoid"))
        path, _, dataset = cell_text(cells.get(file_key)).replace("\\", "/").partition(".h5:")
        return dataset or splitext(path)[0]

    def _identity(self, cells: Cells) -> tuple[str, str]:
        return self._id(cells, self.columns.id, self.columns.file), cell_text(cells.get(self.columns.file))

    def _survey(self) -> None:
        """Finds what takes the whole table to tell: how labels and numbers are written, and which ids repeat."""
        columns, labels, hashes, self._numbers = (
            self.columns,
            Counter[str](),
            array("q"),
            NumberStyle(self._table.header.separator),
        )
        for count, (_, cells, _) in enumerate(self._cells(self._keys), 1):
            if count > MAX_ROWS:
                raise InputError(
                    f"{self._table.uri} has more than {MAX_ROWS:,} rows. Split it, or write TFRecord shards."
                )
            cell = cell_text(cells.pop(columns.labels, ""))
            if cell in labels or len(labels) < MAX_DISTINCT_LABELS:
                labels[cell] += 1
            self._numbers.see(cells)
            hashes.append(hash(self._identity(cells)))
        self._labels = LabelCells.of(labels, self._reading.vocabulary)
        distinct, counts = np.unique(hashes, return_counts=True)
        repeated = set(distinct[counts > 1].tolist()) - {hash(("", ""))}
        self._repeats: dict[tuple[str, str], list[Cells]] = defaultdict(list)
        for _, cells, _ in self._cells(self._keys) if repeated else ():
            if hash(identity := self._identity(cells)) in repeated:
                self._repeats[identity].append(cells)
        if repeated:
            self._notice(
                f"{counted(len(self._repeats), 'video')} on several rows, each given the labels of all its rows"
            )
        if self._labels.timed:
            self._notice("the labels have times, which are not part of the class names")
        if columns.labels not in ("", column_key(self._form.label_key)):
            name = self._table.header.names[self._table.header.keys.index(columns.labels)]
            self._notice(f"the labels are taken from the column {name!r} (see data.records.label_key)")

    def _notice(self, text: str) -> None:
        self.notices.append(f"{self._table.uri}: {text}")

    def rows(self) -> Iterator[tuple[Row, np.ndarray | None]]:
        wanted, count = self._form.kind != "fields", 0
        with ExitStack() as stack:
            matrix = stack.enter_context(matrix_rows(self._matrix)) if self._matrix and wanted else None
            for line, cells, values in self._cells(self._keys, self.columns.features if wanted else ()):
                video_id, named = identity = self._identity(cells)
                place = (
                    self._locator.locate(video_id, named) if wanted and not (matrix or self.columns.features) else {}
                )
                if is_total(video_id or cell_text(next(iter(cells.values())))) and not (
                    place.get("array") or self.columns.labels in cells
                ):
                    self._notice(f"line {line} is a row of totals, and is left out")
                    continue
                values, count = matrix.row(count) if matrix else values, count + 1
                if copies := self._repeats.get(identity, [cells]):
                    self._repeats.update({identity: []} if len(copies) > 1 else {})
                    yield self._row(line, video_id, copies, place, values)
            if matrix and len(matrix) != count:
                raise InputError(
                    f"{self._table.uri} has {counted(count, 'row')}, but the array beside it has {len(matrix):,}."
                )

    def _row(
        self, line: int, video_id: str, copies: list[Cells], place: Cells, values: Any
    ) -> tuple[Row, np.ndarray | None]:
        """One video, from all of its rows. Of a field, it takes the first value."""
        fields = {key: normalize("NFC", cell_text(cell)) for cells in reversed(copies) for key, cell in cells.items()}
        fields.pop(column_key(self._form.label_key), None)
        row = replace(Row(line, video_id, None, named_by_path=not self.columns.id), **place)
        try:
            if not video_id and (self.columns.id or self.columns.file or values is None):
                raise ValueError("expected an id")
            if isinstance(values, str):
                raise ValueError(values)
            labels, spans = self._labels_of(copies)
            fields |= {key: self._numbers.plain(key, fields[key]) for key in self._numerical if key in fields}
            fields.update(self._timed_fields(copies, spans))
        except ValueError as error:
            return replace(row, fault=str(error)), None
        return replace(
            row, labels=tuple(labels), fields=fields, spans=tuple(spans) if self._reading.spans else ()
        ), values

    @cached_property
    def _numerical(self) -> list[str]:
        return [
            column_key(each.key or name) for name, each in self._reading.declared.items() if each.type == "numerical"
        ]

    def _labels_of(self, copies: list[Cells]) -> tuple[list[Label], list[Span]]:
        columns, labels, spans = self.columns, list[Label](), list[Span]()
        uses_times = self._reading.spans or any(
            FIELD_TYPES[each.type].of_spans for each in self._reading.declared.values()
        )
        for cells in copies:
            own, timed = self._labels.read(cells.get(columns.labels, ""))
            if uses_times and columns.start in cells:
                start = self._seconds(cells, columns.start)
                timed = [
                    Span(start, self._seconds(cells, columns.end) if columns.end in cells else start, x) for x in own
                ]
            labels, spans = labels + own, spans + timed
        if any(len(str(label)) > LONGEST_NAME for label in labels):
            raise ValueError(f"expected class names of at most {LONGEST_NAME} characters")
        return labels, spans

    def _seconds(self, cells: Cells, key: str) -> float:
        if not re.fullmatch(r"(\d{1,3}:){0,2}\d{1,7}([.,]\d+)?", text := cell_text(cells[key])):
            raise ValueError(f"{key}: expected seconds, such as 80.5 or 1:20.5, found {text!r:.40}")
        return clock_seconds(text.replace(",", "."))

    def _timed_fields(self, copies: list[Cells], spans: list[Span]) -> Iterator[tuple[str, str]]:
        """The text of each output of events: from its own column, or else from the timed labels."""
        for name, each in self._reading.declared.items():
            if not (of_spans := FIELD_TYPES[each.type].of_spans):
                continue
            key = column_key(each.key or name)
            if key in self._keys and (key != self.columns.labels or not spans):
                texts = [cell_text(cells[key]) for cells in copies if key in cells]
                if own := TIMED_LAST.read(";".join(texts))[1] if texts and not texts[0][0].isdigit() else []:
                    yield key, of_spans(own, each)
                elif texts:
                    yield key, "; ".join(text for text in texts if text != NO_EVENTS) or NO_EVENTS
            elif self._labels.timed or self.columns.start:
                yield key, of_spans(spans, each)


def _text(value: object) -> str | list[str]:
    if isinstance(value, list):
        return list(map(cell_text, value))
    return from_text(cell_text(value))
