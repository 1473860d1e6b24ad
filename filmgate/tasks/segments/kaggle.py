"""Kaggle's 2019 CSV of segments (a class, then its `video:start` segments, best first), and its score."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO
from urllib.parse import quote

import numpy as np

from filmgate import storage
from filmgate.base.console import counted, warn
from filmgate.base.errors import InputError
from filmgate.data import Rating
from filmgate.data.csv_reader import read_columns
from filmgate.data.numbers import whole_number
from filmgate.tasks.segments.best import SUBMISSION_LIMIT
from filmgate.tasks.segments.metrics import RatedScores

HEADER = ("Class", "Segments")

# White space would split a segment in two, and a spreadsheet could run the rest. No YouTube id has any of these.
_UNSAFE = re.compile(r"[%\s\0=+@()|]")
# A word after a space that is not `id:start`.
_NOT_A_SEGMENT = re.compile(r" (?!\S+:(?:0|[1-9][0-9]*)(?: |$))(\S+)")


def escaped(video_id: str) -> str:
    """An id as this format spells it, with percent escapes as in a URL."""
    return _UNSAFE.sub(lambda match: quote(match[0]), video_id)


def read_segments(file: BinaryIO, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each class with its segments, as they are spelt. `source` names the file in error messages."""
    lines: dict[int, int] = {}
    for line, (number, cell) in read_columns(file, source, HEADER):
        label = _class_id(number, f"{source}, line {line}")
        first_line = lines.setdefault(label, line)
        if first_line != line:
            raise InputError(f"{source}, line {line}: class {label} is already on line {first_line}.")
        segments = cell.split()
        wrong = _NOT_A_SEGMENT.search(" " + " ".join(segments))
        if wrong:
            raise InputError(
                f"{source}, line {line}, class {label}: expected a segment such as 'aBcD:15', got "
                f"{wrong[1][:80]!r}. The start is in whole seconds, and a space in an id is written %20."
            )
        yield label, segments


def read_classes(file: BinaryIO, source: str, num_classes: int) -> list[int]:
    """The ids under `Index` in a CSV such as YouTube-8M's segment vocabulary, in rising order."""
    labels = set()
    for line, (number,) in read_columns(file, source, ("Index",)):
        label = _class_id(number, f"{source}, line {line}")
        if label >= num_classes:
            raise InputError(f"{source}, line {line}: the model has classes 0 to {num_classes - 1}, got {label}.")
        labels.add(label)
    if not labels:
        raise InputError(f"{source} lists no classes.")
    return sorted(labels)


def _class_id(cell: str, place: str) -> int:
    label = whole_number(cell)
    if label is None:
        raise InputError(f"{place}: expected a class id, got {cell[:40]!r}.")
    return label


def score_segments(predictions: str, truth: Mapping[str, Sequence[Rating]]) -> dict[str, float]:
    """MAP@100000 of a file of predictions, against each video's ratings by its id.

    The cap comes first, so repeated and unrated segments use up places, but count for nothing else.
    """
    rows, positive = _rating_rows(truth)
    # Dense class numbers, so that no id in the records decides the size of an array.
    labels = np.empty(len(positive), np.intp)
    for number, rated in enumerate(rows.values()):
        labels[list(rated.values())] = number

    scores = np.full(len(positive), -np.inf)
    missing = set(rows)
    capped = 0
    with storage.open_file(predictions) as file:
        for label, segments in read_segments(file, predictions):
            rated = rows.get(label, {})
            submitted = [rated[segment] for segment in segments[:SUBMISSION_LIMIT] if segment in rated]
            ranked_rows = list(dict.fromkeys(submitted))  # without repeats
            scores[np.array(ranked_rows, np.intp)] = -np.arange(len(ranked_rows))
            missing.discard(label)
            if len(segments) > SUBMISSION_LIMIT:
                capped += 1
    if capped:
        warn(f"{counted(capped, 'class')} with more than {SUBMISSION_LIMIT:,} segments, of which only those count")
    if missing:
        warn(f"{counted(len(missing), 'rated class')} with no row, such as {min(missing)}, counted as missed")
    if np.isinf(scores).all():
        label, rated = next(iter(rows.items()))
        warn(f"no predicted segment is rated for its class; class {label} has ratings such as {next(iter(rated))!r}")
    scored = RatedScores(np.arange(len(positive), dtype=np.uint64), labels, scores, positive)
    return {"segment_map": scored.metrics()["segment_map"]}


def _rating_rows(truth: Mapping[str, Sequence[Rating]]) -> tuple[dict[int, dict[str, int]], np.ndarray]:
    """Numbers the ratings. Returns each one's row, by class and then `id:start`; and which rows are positive."""
    rows: dict[int, dict[str, int]] = defaultdict(dict)
    positive: list[bool] = []
    for video_id, ratings in truth.items():
        for rating in ratings:
            segment = f"{escaped(video_id)}:{rating.start}"
            rated = rows[rating.label]
            if segment not in rated:
                rated[segment] = len(positive)
                # Other tools write an id as it is.
                rated.setdefault(f"{video_id}:{rating.start}", len(positive))
                positive.append(rating.score > 0.5)
    return rows, np.array(positive)
