"""Kaggle's CSV of segment predictions: a class, then its `video:start` segments, best first."""

import csv
import re
from collections.abc import Iterator
from typing import BinaryIO, TextIO
from urllib.parse import quote

from filmgate.data.spreadsheet import read_rows, whole_number
from filmgate.runtime.errors import InputError

HEADER = ("Class", "Segments")

# White space would split a segment in two, and a spreadsheet could run the rest. No YouTube id has any of these.
_UNSAFE = re.compile(r"[%\s\0=+@()|]")
_NOT_A_SEGMENT = re.compile(r" (?!\S+:(?:0|[1-9][0-9]*)(?: |$))(\S+)")


def escaped(video_id: str) -> str:
    """An id as this format spells it, with percent escapes as in a URL."""
    return _UNSAFE.sub(lambda match: quote(match[0]), video_id)


class SegmentWriter:
    """Writes the header at once, then a class at a time. Open the stream as UTF-8 with `newline=""`."""

    def __init__(self, stream: TextIO) -> None:
        self._rows = csv.writer(stream, lineterminator="\n")
        self._rows.writerow(HEADER)

    def write(self, label: int, segments: str) -> None:
        """`segments` has a space between each two, and its ids are `escaped`."""
        self._rows.writerow((label, segments))


def read_segments(file: BinaryIO, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each class with its segments, as they are spelt. `source` names the file in refusals."""
    lines: dict[int, int] = {}
    for line, (number, cell) in read_rows(file, source, HEADER):
        label, segments = _class_id(number, f"{source}, line {line}"), cell.split()
        if lines.setdefault(label, line) != line:
            raise InputError(f"{source}, line {line}: class {label} is already on line {lines[label]}.")
        if wrong := _NOT_A_SEGMENT.search(" " + " ".join(segments)):
            raise InputError(
                f"{source}, line {line}, class {label}: expected a segment such as 'aBcD:15', got "
                f"{wrong[1][:80]!r}. The start is in whole seconds, and a space in an id is written %20."
            )
        yield label, segments


def read_classes(file: BinaryIO, source: str, num_classes: int) -> list[int]:
    """The ids under `Index` in a CSV such as YouTube-8M's segment vocabulary, in rising order."""
    labels = set()
    for line, (number,) in read_rows(file, source, ("Index",)):
        if (label := _class_id(number, f"{source}, line {line}")) >= num_classes:
            raise InputError(f"{source}, line {line}: the model has classes 0 to {num_classes - 1}, got {label}.")
        labels.add(label)
    if not labels:
        raise InputError(f"{source} lists no classes.")
    return sorted(labels)


def _class_id(cell: str, place: str) -> int:
    if (label := whole_number(cell)) is None:
        raise InputError(f"{place}: expected a class id, got {cell[:40]!r}.")
    return label
