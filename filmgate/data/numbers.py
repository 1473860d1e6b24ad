"""Numbers as people and spreadsheets write them: with separators of thousands, decimal commas, or as a clock."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal
from unicodedata import normalize

CLOCK = r"(?:\d{1,3}:){0,2}\d{1,7}(?:\.\d+)?"
"""A pattern for a time, such as `80.5`, `1:20` or `0:01:20`."""

Mark = Literal["decimal", "thousands"]

_LONE_MARK = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_ACCOUNTANTS_MINUS = re.compile(r"\((\d.*)\)|(\d.*)-")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.\s]*\d,(\d{1,2}|\d{4,})")
_DECIMAL_POINT = re.compile(r"[-+]?[\d,\s]*\d\.(\d{1,2}|\d{4,})")
_LONGEST_NUMBER = 40


def parse_number(text: str, lone_mark: Mark | None = None) -> float:
    """The number in a text. A `ValueError` says what was expected.

    In `1,234` and `12.500` the mark could be of either kind, and `lone_mark` says which it is. Without that, a point is
    decimal and a comma is refused.
    """
    if lone_mark != "thousands":
        with suppress(ValueError):
            return float(text)

    text = _with_plain_sign(normalize("NFKC", text).strip())
    lone = _LONE_MARK.fullmatch(text)
    grouped = _GROUPED.fullmatch(text)
    if grouped and (not lone or lone_mark == "thousands"):
        text = text.replace(grouped[1], "")
    is_ambiguous = lone and lone[1] == "," and not lone_mark
    if not is_ambiguous:
        with suppress(ValueError):
            return float(text.replace(",", "."))
    raise ValueError("expected a number such as 1234.5, with no unit; a lone comma before three digits is ambiguous")


def _with_plain_sign(text: str) -> str:
    text = text.replace("−", "-")
    negative = _ACCOUNTANTS_MINUS.fullmatch(text)
    return f"-{negative[1] or negative[2]}" if negative else text


def whole_number(text: str) -> int | None:
    """An id from 0 to a billion, which a spreadsheet may show as `1,234`, `1234.0` or `1.234E+03`; else None."""
    try:
        number = parse_number(text, lone_mark="thousands")
    except ValueError:
        return None
    return int(number) if number.is_integer() and 0 <= number < 1e9 else None


def parse_seconds(text: str) -> float:
    """The seconds in `80.5`, `80,5`, `1:20` or `0:01:20`. A `ValueError` says what was expected."""
    if not re.fullmatch(rf"{CLOCK}([eE][-+]?0?[0-6])?", text.replace(",", ".")):
        raise ValueError(f"expected seconds, such as 80.5 or 1:20.5, found {text!r:.40}")
    seconds = 0.0
    for part in text.split(":"):
        seconds = 60 * seconds + parse_number(part, lone_mark="decimal")
    return seconds


class NumberStyle:
    """Which columns of a table have decimal commas or points, which decides what `12.500` and `1,234` mean in them."""

    def __init__(self, separator: str) -> None:
        """`separator` is the one between the table's cells."""
        self._separator = separator
        self._with_commas: set[str] = set()
        self._with_points: set[str] = set()

    def see(self, cells: Mapping[str, object]) -> None:
        """Takes note of one row, whose cells are under their columns' keys."""
        for key, cell in cells.items():
            if not isinstance(cell, str) or len(cell) >= _LONGEST_NUMBER:
                continue
            if "," in cell and key not in self._with_commas and _DECIMAL_COMMA.fullmatch(cell):
                self._with_commas.add(key)
            if "." in cell and key not in self._with_points and _DECIMAL_POINT.fullmatch(cell):
                self._with_points.add(key)

    def plain(self, key: str, cell: str) -> str:
        """A cell, rewritten where its column settles what its lone mark is. A `ValueError` says if that is in doubt."""
        lone = _LONE_MARK.fullmatch(cell)
        if not lone:
            return cell
        has_points = key in self._with_points
        has_commas = key in self._with_commas
        if lone[1] == "," and has_points != has_commas:
            return repr(parse_number(cell, lone_mark="decimal" if has_commas else "thousands"))
        table_has_commas = bool(self._with_commas) and self._separator != ","
        if lone[1] == "." and not has_points and (has_commas or table_has_commas):
            raise ValueError(
                f"{key}: {cell!r} is ambiguous in a table with decimal commas. Write it without the point."
            )
        return cell
