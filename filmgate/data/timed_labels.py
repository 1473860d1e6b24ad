"""A video's time-stamped labels, as the text of one field: `12.5 Goal; 1:20 Foul`."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

NO_EVENTS = "-"
"""A video that is labelled, and in which nothing happens. An empty field is one that is not labelled."""
UNREADABLE = "!"
"""Starts the text of a label file that could not be read, which is a fault only if a task asks for that file."""

_TIMED_LABEL = re.compile(r"((?:\d{1,3}:){0,2}\d{1,7}(?:\.\d+)?)\s+(\S.*)")


BACKGROUND = "background"
"""The class of the time between two spans, in a segmentation."""

Label = int | str


class Span(NamedTuple):
    """When a label holds, in seconds. An instant starts where it ends."""

    start: float
    end: float
    label: Label


class TimedLabel(NamedTuple):
    seconds: float
    label: str


def clock_seconds(text: str) -> float:
    """From `80`, `1:20` or `0:01:20`."""
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def parse_timed_labels(text: str) -> list[TimedLabel]:
    if text.startswith(UNREADABLE):
        raise ValueError(text.removeprefix(UNREADABLE))
    marks = []
    for piece in filter(None, map(str.strip, re.split(r"[;|\n]", "" if text == NO_EVENTS else text))):
        if not (found := _TIMED_LABEL.fullmatch(piece)):
            raise ValueError(f"expected times and labels such as `12.5 Goal; 1:20 Foul`, or {NO_EVENTS} for none")
        marks.append(TimedLabel(clock_seconds(found[1]), found[2]))
    return sorted(marks, key=lambda mark: mark.seconds)


def format_timed_labels(marks: Iterable[TimedLabel]) -> str:
    pieces = (
        f"{max(seconds, 0):.3f} {' '.join(re.sub('[;|]', ',', label).split()) or '?'}" for seconds, label in marks
    )
    return "; ".join(pieces) or NO_EVENTS


def starts_of(spans: Iterable[Span]) -> list[TimedLabel]:
    """Each span's label at its start, in the order of time."""
    return [TimedLabel(span.start, str(span.label)) for span in sorted(spans, key=lambda span: span.start)]


def segment_marks(spans: Sequence[Span], at_starts: bool) -> list[TimedLabel]:
    """A mark for each segment of a video, at its start or at its end. The time between two spans is a segment too."""
    if all(span.start == span.end for span in spans):
        return starts_of(spans)
    segments = []
    reached = 0.0
    for span in sorted(spans, key=lambda span: span.start):
        if span.start > reached:
            segments.append(Span(reached, span.start, BACKGROUND))
        segments.append(span)
        reached = max(reached, span.end)
    if at_starts:
        return starts_of([*segments, Span(reached, reached, BACKGROUND)])
    return [TimedLabel(span.end, str(span.label)) for span in segments]
