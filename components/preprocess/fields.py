"""The declared fields of each video, read from the raw values in the store."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from filmgate.base.errors import InputError
from filmgate.data import Declared, FieldSummary, as_columns, find_value, present, read_values
from filmgate.data.field_types import FIELD_TYPES
from filmgate.data.store import Videos, unpack_fields

_STORED = {float: "float", int: "int64", bytes: "bytes"}


class FieldReader:
    def __init__(self, declared: Declared) -> None:
        self._declared = declared
        self._stored: dict[str, str] = {}
        self._keys: set[str] = set()

    def read(self, facts: pa.Table, refuse: Callable[[int, str], None]) -> dict[str, np.ndarray]:
        """A column for each field. `refuse` gets each row that has a wrong value, and why."""
        rows = []
        for row, packed in enumerate(facts["fields"].to_pylist() if self._declared else []):
            fields = unpack_fields(packed)
            self._keys |= fields.keys() if len(self._keys) < 100 else set()
            try:
                values = read_values(fields, self._declared)
                for name, each in self._declared.items():
                    self._expect_one_type(name, find_value(fields, each.key or name))
            except ValueError as error:
                refuse(row, str(error))
                values = read_values({}, self._declared)
            rows.append(values)
        return as_columns(rows, self._declared)

    def require_values(self, train: Videos) -> None:
        for name, each in self._declared.items():
            if not present(train.fields[name]).any():
                found = ", ".join(sorted(self._keys)) or "none"
                raise InputError(f"No training video has a value for {each.key or name}. The fields found are: {found}")

    def summary(self, name: str, train: Videos, **analysed: object) -> FieldSummary:
        usual = "bytes" if train.fields[name].dtype == object else "float"
        videos = int(present(train.fields[name]).sum())
        if (field_type := FIELD_TYPES[self._declared[name].type]).names_in:
            counts = field_type.category_counts(train.fields[name])
            analysed["categories"] = sorted(counts, key=lambda category: (-counts[category], category))
        return FieldSummary.model_validate({"videos": videos, "stored": self._stored.get(name, usual), **analysed})

    def _expect_one_type(self, name: str, value: object) -> None:
        """The export parses a record's field as one type. A table's cells have none."""
        if (stored := _STORED.get(type(value))) and self._stored.setdefault(name, stored) != stored:
            raise ValueError(f"{name}: expected {self._stored[name]} as in other records, found {stored}")
