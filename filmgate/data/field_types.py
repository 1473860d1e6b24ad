"""A field's value, read as its declared type."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from filmgate.base.names import column_key
from filmgate.config.fields import FieldConfig
from filmgate.config.outputs import SegmentationConfig
from filmgate.data.timed_labels import Span, format_timed_labels, parse_timed_labels, segment_marks, starts_of
from filmgate.data.video import Value

Declared = Mapping[str, FieldConfig]

_GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_TRUTHS = dict.fromkeys(("true", "yes", "y", "t"), 1.0) | dict.fromkeys(("false", "no", "n", "f"), 0.0)
_GROUPED = re.compile(r"[-+]?\d{1,3}(?![.,]\d{3}$)([.,'\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3})([eE][-+]?\d+)?")


def _signed(text: str) -> str:
    """A minus as typographers and accountants write it."""
    text = text.replace("−", "-")
    return f"-{found[1] or found[2]}" if (found := re.fullmatch(r"\((\d.*)\)|(\d.*)-", text)) else text


def _plain(text: str) -> str:
    """A number without its thousands separators or its decimal comma, where there is no doubt which is which."""
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    return text.replace(",", ".") if grouped or _DECIMAL_COMMA.fullmatch(text) else text


def _number(value: Value) -> float:
    if isinstance(value, bytes):
        raise ValueError("expected a number, not a string")
    if isinstance(value, str):
        if value.casefold() in _GAPS:
            return math.nan
        try:
            value = float(_plain(_signed(normalize("NFKC", value))))
        except ValueError:
            raise ValueError(
                "expected a number such as 1234.5, with no unit; a lone comma before three digits is ambiguous"
            ) from None
    if abs(value) > float(np.finfo(np.float32).max):
        raise ValueError("expected a finite number")
    return float(value)


def _binary(value: Value) -> float:
    try:
        number = _number(_TRUTHS.get(value.casefold(), value) if isinstance(value, str) else value)
    except ValueError:
        number = -1
    if not (number in (0, 1) or math.isnan(number)):
        raise ValueError("expected 0 or 1 (in a CSV also true, false, yes or no)")
    return number


def _category(value: Value) -> str:
    text = as_string(value)
    if isinstance(value, float) or "\n" in text or "\r" in text:
        raise ValueError("expected one line of text or a whole number")
    return text


def _timed_labels(value: Value) -> str:
    text = as_string(value).strip()
    parse_timed_labels(text)
    return text


def _names_in(timed_labels: str) -> list[str]:
    return [mark.label for mark in parse_timed_labels(timed_labels)]


def _events_of(spans: Sequence[Span], config: Any) -> str:
    return format_timed_labels(starts_of(spans))


def _segments_of(spans: Sequence[Span], config: SegmentationConfig) -> str:
    return format_timed_labels(segment_marks(spans, at_starts=config.marks == "starts"))


class FieldType(NamedTuple):
    read: Callable[[Value], Any]
    """From a raw value to the column's. A `ValueError` says what was expected."""
    gap: Any
    """What stands for a missing value."""
    dtype: type
    names_in: Callable[[Any], Iterable[str]] | None = None
    """For a value that holds any number of category names, those names. Other values go to tensorflow-transform."""
    of_spans: Callable[[Sequence[Span], Any], str] | None = None
    """For a value that is made of times, its text from a table's timed labels and the output's settings."""

    def category_counts(self, column: np.ndarray) -> Counter[str]:
        """How often each category occurs in a column of text."""
        return Counter(chain.from_iterable(map(self.names_in, column)) if self.names_in else column)


FIELD_TYPES = {
    "numerical": FieldType(_number, math.nan, np.float32),
    "binary": FieldType(_binary, math.nan, np.float32),
    "category": FieldType(_category, "", object),
    "spotting": FieldType(_timed_labels, "", object, _names_in, _events_of),
    "segmentation": FieldType(_timed_labels, "", object, _names_in, _segments_of),
}
"""By the `type` of an input or an output."""


def as_string(value: Value) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def find_value(fields: Mapping[str, Value], key: str) -> Value | None:
    """A record's key is matched exactly, and a table's column in any letter case or spacing."""
    in_table = fields.get(column_key(key))
    return fields.get(key, in_table if isinstance(in_table, str) else None)


def read_values(fields: Mapping[str, Value], declared: Declared) -> dict[str, Any]:
    """One video's declared fields. A `ValueError` says which is wrong."""
    values = {}
    for name, each in declared.items():
        reader, value = FIELD_TYPES[each.type], find_value(fields, each.key or name)
        try:
            values[name] = reader.gap if value is None else reader.read(value)
        except ValueError as error:
            raise ValueError(f"{each.key or name}: {error}, found {value!r:.40}") from None
    return values


def as_columns(rows: list[dict[str, Any]], declared: Declared) -> dict[str, np.ndarray]:
    return {
        name: np.array([row[name] for row in rows], FIELD_TYPES[each.type].dtype) for name, each in declared.items()
    }


def present(values: np.ndarray) -> np.ndarray:
    return values != "" if values.dtype == object else ~np.isnan(values)
