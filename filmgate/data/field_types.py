"""A field's value, read as its declared type."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from filmgate.base.names import column_key
from filmgate.config.fields import FieldConfig
from filmgate.data.numbers import parse_number
from filmgate.data.video import Value

Declared = Mapping[str, FieldConfig]
"""Some inputs or outputs that are one value for each video, by name."""

_GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_TRUTHS = dict.fromkeys(("true", "yes", "y", "t"), 1.0) | dict.fromkeys(("false", "no", "n", "f"), 0.0)


def _number(value: Value) -> float:
    if isinstance(value, bytes):
        raise ValueError("expected a number, not a string")
    if isinstance(value, str):
        if value.casefold() in _GAPS:
            return math.nan
        value = parse_number(value)
    if abs(value) > float(np.finfo(np.float32).max):
        raise ValueError("expected a finite number")
    return float(value)


def _binary(value: Value) -> float:
    if isinstance(value, str):
        value = _TRUTHS.get(value.casefold(), value)
    expected = "expected 0 or 1 (in a CSV also true, false, yes or no)"
    try:
        number = _number(value)
    except ValueError:
        raise ValueError(expected) from None
    if number not in (0, 1) and not math.isnan(number):
        raise ValueError(expected)
    return number


def _category(value: Value) -> str:
    text = as_string(value)
    if isinstance(value, float) or "\n" in text or "\r" in text:
        raise ValueError("expected one line of text or a whole number")
    return text


class FieldType(NamedTuple):
    """How the values of one type of field are read and held."""

    read: Callable[[Value], Any]
    """From a raw value to the column's. A `ValueError` says what was expected."""
    gap: Any
    """What stands for a missing value."""
    dtype: type


FIELD_TYPES = {
    "numerical": FieldType(_number, math.nan, np.float32),
    "binary": FieldType(_binary, math.nan, np.float32),
    "category": FieldType(_category, "", object),
}
"""By the `type` of an input or an output."""


def as_string(value: Value) -> str:
    """A raw value as text. Bytes that are not UTF-8 are spelt with escapes."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def find_value(fields: Mapping[str, Value], key: str) -> Value | None:
    """A video's raw value under a key. A record's key is matched exactly, and a table's in any case or spacing."""
    if key in fields:
        return fields[key]
    cell = fields.get(column_key(key))
    return cell if isinstance(cell, str) else None


def read_values(fields: Mapping[str, Value], declared: Declared) -> dict[str, Any]:
    """The value of each declared field, from one video's raw fields. A `ValueError` says which is wrong."""
    values = {}
    for name, config in declared.items():
        key = config.key or name
        field_type = FIELD_TYPES[config.type]
        value = find_value(fields, key)
        try:
            values[name] = field_type.gap if value is None else field_type.read(value)
        except ValueError as error:
            raise ValueError(f"{key}: {error}, found {value!r:.40}") from None
    return values


def as_columns(rows: list[dict[str, Any]], declared: Declared) -> dict[str, np.ndarray]:
    """An array [videos] for each declared field, from each video's `read_values`."""
    columns: dict[str, np.ndarray] = {}
    for name, config in declared.items():
        columns[name] = np.array([row[name] for row in rows], FIELD_TYPES[config.type].dtype)
    return columns


def present(values: np.ndarray) -> np.ndarray:
    """[videos] whether each value of a field's column is there, and no gap."""
    return values != "" if values.dtype == object else ~np.isnan(values)
