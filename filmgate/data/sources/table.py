"""A CSV that lists videos: an id, labels and any fields, with an array for each beside it."""

import re
from collections.abc import Iterator
from unicodedata import normalize

from filmgate import storage
from filmgate.config import RecordFormat
from filmgate.data import column_key, from_text, read_named_rows
from filmgate.data.sources.arrays import SUFFIXES
from filmgate.data.sources.records.decode import ID_KEYS
from filmgate.data.sources.row_groups import Row, RowGroup, row_groups
from filmgate.runtime import InputError
from filmgate.storage import File

MAX_ROWS = 500_000
FILE_COLUMN = "file"

_NUMBERS = re.compile(r"(-?\d{1,9}(\.0+)?([\s,;|]+|$))+")
_IN_HDF5 = re.compile(r"(.*\.(?:h5|hdf5)):(.+)", re.IGNORECASE)


def read_table(file: File, form: RecordFormat) -> list[RowGroup]:
    columns: list[str] = []
    return row_groups(file.uri, _items(file.uri, form, columns), columns)


def _items(uri: str, form: RecordFormat, columns: list[str]) -> Iterator[Row]:
    """Also fills in `columns`."""
    id_keys = (form.id_key,) if form.id_key else ID_KEYS
    with storage.open_file(uri) as stream:
        for count, (line, row) in enumerate(read_named_rows(stream, uri, id_keys), 1):
            if count > MAX_ROWS:
                raise InputError(f"{uri} lists more than {MAX_ROWS:,} videos. Write so many as TFRecord shards.")
            columns[:] = columns or row
            cells = {name: normalize("NFC", from_text(cell.strip())) for name, cell in row.items() if cell.strip()}
            video_id = next((from_text(row[key].strip()) for key in map(column_key, id_keys) if key in cells), "")
            labels = _labels(cells.pop(column_key(form.label_key), ""))
            named = row.get(FILE_COLUMN, "").strip()
            array, dataset, fault = (None, "", "") if form.kind == "fields" else _array(uri, video_id, named)
            yield Row(line, video_id, array, dataset, labels, cells, fault if video_id else "expected an id")


def _labels(cell: str) -> tuple[int | str, ...]:
    """Ids may have any separator, and names `;` or `|`, or else commas. A list's brackets are dropped."""
    cell = cell.strip("[]").strip()
    if _NUMBERS.fullmatch(cell):
        return tuple(int(float(word)) for word in re.split(r"[\s,;|]+", cell) if word)
    names = (" ".join(name.split()).strip("'\"") for name in re.split("[;|]" if {";", "|"} & set(cell) else ",", cell))
    return tuple(name for name in names if name)


def _array(table: str, video_id: str, named: str) -> tuple[File | None, str, str]:
    """The array's file and dataset, or why there is none."""
    inside = _IN_HDF5.fullmatch(named)
    names = [inside[1] if inside else named] if named else [video_id + suffix for suffix in SUFFIXES]
    # A file system may spell an accent as one character or as two.
    spellings = dict.fromkeys([*names, *(normalize(form, name) for form in ("NFC", "NFD") for name in names)])
    uris = [storage.resolve(name.replace("\\", "/"), storage.parent(table)) for name in spellings]
    if found := next(filter(None, map(storage.stat, uris)), None):
        return found, inside[2] if inside else "", ""
    return None, "", f"expected its array at {uris[0]} (for fields alone, set data.records.kind to fields)"
