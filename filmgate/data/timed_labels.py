"""Events as users write them in one cell, or in one string of a record: `12.5 Goal; 1:20 Foul`."""

import re
from typing import NamedTuple

from filmgate.data.numbers import CLOCK, parse_seconds

NONE = "-"
"""Says that a video is labelled, and has none of the classes. An empty cell says that it is not labelled."""

_TIMED_LABEL = re.compile(rf"({CLOCK})\s+(\S.*)")


class TimedLabel(NamedTuple):
    """A class's name at an instant."""

    seconds: float
    label: str


def parse_timed_labels(text: str) -> list[TimedLabel]:
    """The events of a text, in the order of time. A `ValueError` says what was expected."""
    marks = []
    for piece in map(str.strip, re.split(r"[;|\n]", text)):
        if piece in ("", NONE):
            continue
        match = _TIMED_LABEL.fullmatch(piece)
        if not match:
            expected = f"expected times and labels such as `12.5 Goal; 1:20 Foul`, or {NONE} for none"
            raise ValueError(f"{expected}, found {text!r:.40}")
        marks.append(TimedLabel(parse_seconds(match[1]), match[2]))
    return sorted(marks, key=lambda mark: mark.seconds)
