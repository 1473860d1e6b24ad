"""Videos that are kept as one array each, gathered into row groups that are packed as a record file is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from filmgate.config import RecordFormat
from filmgate.config.mistakes import nearest
from filmgate.data import NO_FEATURES, BadRecord, Feature, Layout, Video, column_key
from filmgate.data.sources.arrays import read_array
from filmgate.data.sources.vocabulary import Entity, Vocabulary
from filmgate.runtime import InputError, fingerprint
from filmgate.storage import File

GROUP_BYTES = 256 << 20
GROUP_VIDEOS = 1000
FEATURE = "features"


@dataclass(frozen=True)
class Row:
    """One row of a table: a video whose array has not been read yet."""

    number: int
    id: str
    array: File | None
    dataset: str = ""
    """The array's name within an HDF5 file."""
    labels: tuple[int | str, ...] = ()
    fields: dict[str, str] = field(default_factory=dict)
    fault: str = ""
    """Why the row cannot be used, if it cannot."""
    group: str = ""


@dataclass(frozen=True)
class RowGroup(File):
    """Consecutive rows of a table. Its `uri` is the table's, and its stamp is a fingerprint of the rows."""

    items: tuple[Row, ...]
    columns: tuple[str, ...] = ()
    """The table's header, as `column_key` spells it. A source that is no table has none."""

    @classmethod
    def of(cls, uri: str, items: Sequence[Row], columns: Iterable[str] = ()) -> "RowGroup":
        arrays = {row.array for row in items if row.array}
        return cls(
            uri, max(len(items), sum(array.size for array in arrays)), fingerprint(items), tuple(items), tuple(columns)
        )


def without_rows(file: File) -> File:
    """The file's location, size and stamp alone, which identify its content."""
    return File(file.uri, file.size, file.stamp)


def row_groups(uri: str, items: Iterable[Row], columns: Sequence[str]) -> list[RowGroup]:
    """Cuts a table's rows into groups, so that appending rows changes the last group alone."""
    runs: list[list[Row]] = [[]]
    size = 0
    for row in items:
        if len(runs[-1]) == GROUP_VIDEOS or size >= GROUP_BYTES:
            runs.append([])
            size = 0
        runs[-1].append(row)
        size += row.array.size if row.array and not row.dataset else 0
    return [RowGroup.of(uri, run, columns) for run in runs]


def read_row_group(group: RowGroup, form: RecordFormat) -> Iterator[tuple[int, Video | BadRecord]]:
    for row in group.items:
        try:
            yield row.number, _video(row, form)
        except BadRecord as fault:
            fault.video_id = row.id or None
            yield row.number, fault


def _video(row: Row, form: RecordFormat) -> Video:
    if row.fault:
        raise BadRecord("bad row", row.fault)
    layout, frames = NO_FEATURES, np.zeros((1, 0), np.uint8)
    if row.array and form.kind != "fields":
        values = read_array(row.array.uri, row.dataset)
        frames = np.atleast_2d(values)
        feature = Feature(FEATURE, frames.shape[1], frames.dtype == np.uint8)
        layout = Layout("frame" if values.ndim == 2 else "video", (feature,))
    labels = tuple(sorted({label for label in row.labels if isinstance(label, int)}))
    return Video(row.id, layout, frames, labels, fields=dict(row.fields), group=row.group)


def require_columns(files: Iterable[File], keys: Iterable[str]) -> None:
    """A blank cell is a gap, but a column that is not there at all is a mistake."""
    for file, key in product(files, keys):
        if isinstance(file, RowGroup) and file.columns and column_key(key) not in file.columns:
            raise InputError(f"{file.uri} has no column {key}. The nearest is {nearest(key, file.columns)}.")


def named_classes(files: Iterable[File], earlier: Vocabulary | None = None) -> Vocabulary | None:
    """The classes that the tables name; None if they give numbers alone.

    The `earlier` classes keep their ids, and new names follow in alphabetical order.
    """
    items = (row for file in files if isinstance(file, RowGroup) for row in file.items)
    labels = {label for row in items for label in row.labels}
    if all(isinstance(label, int) for label in labels):
        return None
    spellings = {name.casefold(): name for name in sorted(map(str, labels), reverse=True)}
    kept = earlier.classes if earlier and any(each.name for each in earlier.classes) else ()
    new = sorted(spellings.keys() - {each.name.casefold() for each in kept})
    return Vocabulary(classes=(*kept, *(Entity(name=spellings[name]) for name in new)))


def with_class_ids(file: File, vocabulary: Vocabulary) -> File:
    """Turns the label names of a row group into ids. Where any row has a name, a number may be one too."""
    if not isinstance(file, RowGroup):
        return file
    ids: dict[str, list[int]] = {}
    for index, entity in enumerate(vocabulary.classes):
        ids.setdefault(entity.name.casefold(), []).append(index)
    by_name = any(isinstance(label, str) for row in file.items for label in row.labels)

    def class_id(label: int | str, row: Row) -> int | str:
        found = ids.get(str(label).casefold(), []) if by_name else []
        if len(found) > 1:
            raise InputError(f"{file.uri}, line {row.number}: classes {found} are all named {label!r}. Give the id.")
        return found[0] if found else label

    def resolved(row: Row) -> Row:
        labels = tuple(class_id(label, row) for label in row.labels)
        unknown = [f"expected a class of the vocabulary, found {each!r}" for each in labels if isinstance(each, str)]
        return replace(row, labels=labels, fault=row.fault or "".join(unknown[:1]))

    return RowGroup.of(file.uri, [resolved(row) for row in file.items], file.columns)
