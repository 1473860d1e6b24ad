"""Whether a table writes decimal commas, which decides what `12.500` and `1,234` mean in it."""

import re
from collections.abc import Mapping

_COMMA = re.compile(r"[-+]?[\d.\s]*\d,(\d{1,2}|\d{4,})")
_POINT = re.compile(r"[-+]?[\d,\s]*\d\.(\d{1,2}|\d{4,})")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


class NumberStyle:
    def __init__(self, separator: str) -> None:
        self._separator, self._commas, self._points = separator, set[str](), set[str]()

    def see(self, cells: Mapping[str, object]) -> None:
        for key, cell in cells.items():
            if isinstance(cell, str) and len(cell) < 40:
                for mark, pattern, keys in (",", _COMMA, self._commas), (".", _POINT, self._points):
                    if mark in cell and key not in keys and pattern.fullmatch(cell):
                        keys.add(key)

    def plain(self, key: str, cell: str) -> str:
        """A number whose lone mark could be either kind, as its column's other cells decide. Else it is as it was."""
        if not (found := _EITHER.fullmatch(cell)):
            return cell
        points, commas = key in self._points, key in self._commas
        if found[1] == "," and points != commas:
            return cell.replace(",", "" if points else ".") + "0" * commas
        if found[1] == "." and not points and (commas or (self._commas and self._separator != ",")):
            raise ValueError(
                f"{key}: {cell!r} is ambiguous in a table with decimal commas. Write it without the point."
            )
        return cell
