"""A table that lists videos: an id, labels and any fields, with each one's features in it or beside it."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from posixpath import splitext
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.base.console import counted
from filmgate.base.errors import InputError
from filmgate.base.names import column_key
from filmgate.data.catalogue import WHOLE, Entry, Identity
from filmgate.data.cells import cell_text, from_text, is_total
from filmgate.data.numbers import NumberStyle
from filmgate.data.tables import TABLE_NAME, Table, open_table
from filmgate.media.limits import is_video
from filmgate.sources.request import Request
from filmgate.sources.source import Match, Source
from filmgate.sources.table.columns import Cells, Columns, choose_columns, header_score, naming_keys
from filmgate.sources.table.inline import matrix_beside, matrix_rows, row_array
from filmgate.sources.table.label_cells import LabelCells
from filmgate.sources.table.locator import Locator, Place
from filmgate.sources.table.row_annotations import RowAnnotations
from filmgate.storage.backend import File

EXTRACTION = "extraction.json"
"""Stands beside a table that `filmgate extract` wrote."""
MAX_ROWS = 500_000
MAX_DISTINCT_LABELS = 20_000
"""How many distinct cells decide how a label column is read."""
PROBED_ROWS = 20

Name = tuple[str, str]
"""A row's video id, and the text of its file column."""


class TableSource(Source):
    """One CSV or Parquet file. Several rows with one id are one video."""

    @classmethod
    def choose(cls, match: Match, request: Request) -> list[File]:
        tables = match.named(TABLE_NAME)
        if not tables or (tables == match.files and (match.is_one_file or match.is_glob)):
            return tables
        if any(is_video(file.uri) for file in match.media):
            # Among video files, a table may be no more than notes.
            return [table for table in tables if cls._lists_files(table, request)]
        return tables

    @classmethod
    def _lists_files(cls, table: File, request: Request) -> bool:
        try:
            return any(entry.files for entry in cls(table.uri, [table], Request(request.form, labels=False)).entries())
        except InputError:
            return False

    def entries(self) -> Iterator[Entry]:
        with open_table(self.uri, lambda keys: header_score(keys, self.request.form)) as table:
            if table is None:
                expected = "expected a header with a column such as id, video_id or file"
                raise InputError(f"{self.uri}: {expected}, found none.")
            reader = _TableReader(table, self.request)
            yield from reader.entries()
        self.description = reader.columns.describe(table)
        self.notices = [f"{self.uri}: {notice}" for notice in reader.notices]


class _TableReader:
    """Surveys a whole table when it is made, and then gives its entries."""

    def __init__(self, table: Table, request: Request) -> None:
        self.notices: list[str] = []
        self._table = table
        self._request = request
        self._locator = Locator(table.uri, request.form)
        self._is_extracted = storage.stat(storage.join(storage.parent(table.uri), EXTRACTION)) is not None
        probed = naming_keys(table, request.form)
        self._first_rows = [cells for _, cells, _ in islice(self._rows(probed), PROBED_ROWS)] if probed else []

        self.columns: Columns = choose_columns(table, request, self._locates)
        features = set(self.columns.features)
        self._keys = [key for key in table.header.keys if key and key not in features]
        has_files = self._locates(self.columns.id, self.columns.file)
        self._matrix = None if features or has_files else matrix_beside(table.uri)

        self._numbers = NumberStyle(table.header.separator)
        label_cells, name_hashes = self._survey()
        self._repeats = self._rows_of_repeated(name_hashes)
        labels = LabelCells.of(label_cells, request.vocabulary)
        self._annotations = RowAnnotations(self.columns, self._keys, labels, request)
        if self._repeats:
            videos = counted(len(self._repeats), "video")
            self.notices.append(f"{videos} on several rows, each given the labels of all its rows")
        if labels.timed:
            self.notices.append("the labels have times, which are not part of the class names")
        if self.columns.labels not in ("", column_key(request.form.label_key)):
            name = table.header.name_of(self.columns.labels)
            self.notices.append(f"the labels are taken from the column {name!r} (see data.records.label_key)")

    def _rows(self, keys: Sequence[str], features: Sequence[str] = ()) -> Iterator[tuple[int, Cells, Sequence[Any]]]:
        """Each row that is not empty: its line, its filled cells under `keys`, and its raw cells under `features`."""
        for line, row in self._table.rows([*keys, *features]):
            cells = {}
            for key, value in zip(keys, row, strict=False):
                cell = _text(value)
                if cell != "":
                    cells[key] = cell
            if cells:
                yield line, cells, row[len(keys) :]

    def _locates(self, id_key: str, file_key: str) -> bool:
        """Whether any of the first rows' videos is found through these two columns."""
        places = (self._locator.locate(*_name_of(cells, id_key, file_key)) for cells in self._first_rows)
        return any(place.files for place in places)

    def _name(self, cells: Cells) -> Name:
        return _name_of(cells, self.columns.id, self.columns.file)

    def _survey(self) -> tuple[Counter[str], np.ndarray]:
        """One pass for how numbers are written. It returns the distinct label cells, and a hash of each row's name."""
        label_cells: Counter[str] = Counter()
        name_hashes = array("q")
        for _, cells, _ in self._rows(self._keys):
            if len(name_hashes) == MAX_ROWS:
                advice = "Split it, or write TFRecord shards."
                raise InputError(f"{self._table.uri} has more than {MAX_ROWS:,} rows. {advice}")
            name_hashes.append(hash(self._name(cells)))
            cell = cell_text(cells.pop(self.columns.labels, ""))
            if cell in label_cells or len(label_cells) < MAX_DISTINCT_LABELS:
                label_cells[cell] += 1
            self._numbers.see(cells)
        return label_cells, np.array(name_hashes)

    def _rows_of_repeated(self, name_hashes: np.ndarray) -> dict[Name, list[Cells]]:
        """The rows of each video that has several. Only these are held in memory."""
        distinct, counts = np.unique(name_hashes, return_counts=True)
        repeated = set(distinct[counts > 1].tolist()) - {hash(("", ""))}
        rows: dict[Name, list[Cells]] = defaultdict(list)
        if repeated:
            for _, cells, _ in self._rows(self._keys):
                if hash(self._name(cells)) in repeated:
                    rows[self._name(cells)].append(cells)
        return dict(rows)

    def entries(self) -> Iterator[Entry]:
        wants_frames = self._request.form.kind != "fields"
        features = self.columns.features if wants_frames else ()
        in_files = wants_frames and not features and self._matrix is None
        listed: set[Name] = set()
        count = 0
        with ExitStack() as stack:
            matrix = stack.enter_context(matrix_rows(self._matrix)) if self._matrix and wants_frames else None
            for line, cells, feature_cells in self._rows(self._keys, features):
                name = self._name(cells)
                place = self._locator.locate(*name) if in_files else Place()
                if self._is_totals(cells, place):
                    self.notices.append(f"line {line} is a row of totals, and is left out")
                    continue
                count += 1
                if name in listed:
                    continue
                if name in self._repeats:
                    listed.add(name)
                try:
                    if matrix is not None:
                        place = Place(values=matrix.row(count - 1))
                    elif features:
                        place = Place(values=row_array(features, feature_cells))
                except ValueError as error:
                    place = Place(fault=str(error))
                yield self._entry(line, name[0], self._repeats.get(name, [cells]), place)
            if matrix is not None and len(matrix) != count:
                rows = counted(count, "row")
                raise InputError(f"{self._table.uri} has {rows}, but the array beside it has {len(matrix):,}.")

    def _is_totals(self, cells: Cells, place: Place) -> bool:
        heading = self._name(cells)[0] or cell_text(next(iter(cells.values())))
        return is_total(heading) and not place.files and self.columns.labels not in cells

    def _entry(self, line: int, video_id: str, rows: list[Cells], place: Place) -> Entry:
        """One video, from all of its rows. A fault in its labels or fields leaves its frames to be packed."""
        identity: Identity = "id" if self.columns.id else "path"
        if not video_id and (self.columns.id or self.columns.file or place.values is None):
            place = replace(place, fault="expected an id")
        entry = Entry(line, video_id, place.files, place.within, place.values, identity=identity, fault=place.fault)
        if self._is_extracted and WHOLE in place.files and not is_video(place.files[WHOLE].uri):
            # Stored features are named by their video file's digest.
            entry = entry._replace(clip=entry.stem)
        try:
            annotations, complete = self._annotations.of(rows)
            return entry._replace(annotations=annotations, complete=complete, fields=self._fields(rows))
        except ValueError as error:
            return entry._replace(fault=entry.fault or str(error))

    def _fields(self, rows: list[Cells]) -> dict[str, str]:
        """Each column's first value among a video's rows."""
        fields: dict[str, str] = {}
        for cells in rows:
            for key, cell in cells.items():
                fields.setdefault(key, normalize("NFC", cell_text(cell)))
        fields.pop(column_key(self._request.form.label_key), None)
        for name, field in self._request.fields.items():
            key = column_key(field.key or name)
            if field.type == "numerical" and key in fields:
                fields[key] = self._numbers.plain(key, fields[key])
        return fields


def _name_of(cells: Cells, id_key: str, file_key: str) -> Name:
    """With no id column, the id is the file's path less its suffix, or the name within an HDF5 file."""
    file = cell_text(cells.get(file_key))
    if id_key:
        return cell_text(cells.get(id_key) or cells.get("videoid")), file
    path, _, dataset = file.replace("\\", "/").partition(".h5:")
    return dataset or splitext(path)[0], file


def _text(value: object) -> str | list[str]:
    """A cell as text, or Parquet's list as a list of texts."""
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    if isinstance(value, list):
        return [cell_text(item) for item in value]
    return from_text(cell_text(value))
