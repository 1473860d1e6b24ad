"""The declared fields of each video, read from the raw values in the catalogue."""

import numpy as np
import pyarrow as pa

from filmgate.base.errors import InputError
from filmgate.config.data import ClassChanges
from filmgate.config.outputs import CategoryConfig
from filmgate.data import Declared, FieldSummary, as_columns, find_value, present, read_values
from filmgate.data.catalogue import unpack_fields
from filmgate.data.store import Videos

NAMED_KEYS = 100
"""About how many of the keys that the videos have are remembered, for a message."""
_RECORD_TYPES = {float: "float", int: "int64", bytes: "bytes"}


class FieldReader:
    """Reads the fields of one catalogue after another, and remembers the type that each has in records."""

    def __init__(self, declared: Declared, changes: ClassChanges) -> None:
        """`changes` apply to the categories of outputs."""
        self._changes = changes
        self._declared = declared
        self._record_types: dict[str, str] = {}
        self._keys: set[str] = set()

    def read(self, catalogue: pa.Table) -> tuple[dict[str, pa.Array], dict[int, str]]:
        """A column for each field; and for each row that has a wrong value, and so gets gaps, what is wrong."""
        if len(self._keys) < NAMED_KEYS:
            self._keys.update(catalogue["fields"].combine_chunks().flatten().field("key").unique().to_pylist())
        if not self._declared:
            return {}, {}
        rows = []
        faults = {}
        for row, packed in enumerate(catalogue["fields"].to_pylist()):
            fields = unpack_fields(packed)
            try:
                values = read_values(fields, self._declared)
                for name, field in self._declared.items():
                    self._require_one_type(name, find_value(fields, field.key or name))
            except ValueError as error:
                faults[row] = str(error)
                values = read_values({}, self._declared)
            rows.append(values)
        columns = {}
        for name, column in as_columns(rows, self._declared).items():
            if isinstance(self._declared[name], CategoryConfig) and (self._changes.rename or self._changes.drop):
                column = np.array([self._changes.apply(category) or "" for category in column], object)
            columns[name] = pa.array(column, pa.string() if column.dtype == object else None)
        return columns, faults

    def require_values(self, train: Videos, events: Declared) -> None:
        """Refuses training videos of which none has some field, or is labelled for one of the outputs of events."""
        for name, field in {**self._declared, **events}.items():
            if not _count_values(train, name):
                keys = ", ".join(sorted(self._keys)) or "none"
                raise InputError(f"No training video has a value for {field.key or name}. The fields found are: {keys}")

    def summary(self, name: str, train: Videos, **analysed: object) -> FieldSummary:
        """What the train split shows of a field or an output of events, beside what tensorflow-transform found."""
        if name in train.events:
            counts = train.category_counts(name)
            analysed["categories"] = sorted(counts, key=lambda category: (-counts[category], category))
        is_text = name in train.events or train.fields[name].dtype == object
        stored = self._record_types.get(name, "bytes" if is_text else "float")
        return FieldSummary.model_validate({"videos": _count_values(train, name), "stored": stored, **analysed})

    def _require_one_type(self, name: str, value: object) -> None:
        """The export parses a record's field as one type. A table's cells have none."""
        own_type = _RECORD_TYPES.get(type(value))
        if own_type and self._record_types.setdefault(name, own_type) != own_type:
            raise ValueError(f"{name}: expected {self._record_types[name]} as in other records, found {own_type}")


def _count_values(videos: Videos, name: str) -> int:
    if name in videos.events:
        return len(videos.with_events(name))
    return int(present(videos.fields[name]).sum())
