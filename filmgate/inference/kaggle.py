"""Kaggle's CSV of video predictions: an id, then `class score` pairs, best first."""

import csv
import math
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple, TextIO

import numpy as np

from filmgate.data.spreadsheet import as_text, from_text, read_rows
from filmgate.runtime.errors import Failure, InputError

HEADER = ("VideoId", "LabelConfidencePairs")

# The metrics keep a count for every id up to the highest, so a mistyped id must not pass for a class.
MAX_CLASSES = 10_000_000


class Prediction(NamedTuple):
    """One row of a predictions file."""

    line: int
    id: str
    classes: list[int]
    scores: list[float]


class PredictionWriter:
    """Writes the header at once, then a batch at a time. Open the stream as UTF-8 with `newline=""`."""

    def __init__(self, stream: TextIO, labels: bool = True, others: Sequence[str] = ()) -> None:
        """Each of `others` is a column after Kaggle's own, or after the id where there are no `labels`."""
        self._plain = csv.writer(stream, lineterminator="\n")
        self._quoted = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
        self._plain.writerow([*HEADER[: 1 + labels], *others])

    def write(
        self,
        ids: Sequence[str],
        classes: np.ndarray | None,
        scores: np.ndarray | None,
        others: Sequence[list[str]] = (),
    ) -> None:
        """`classes` and `scores` are [N, k], as `top_classes` gives them."""
        pairs = [] if classes is None or scores is None else [_pairs(ids, classes, scores)]
        for video, *cells in zip(ids, *pairs, *others, strict=True):
            # The csv module sees no need to quote these, but readers would lose a space or split the row.
            writer = self._quoted if video.startswith(" ") or "\r" in video else self._plain
            writer.writerow((as_text(video), *cells))


def _pairs(ids: Sequence[str], classes: np.ndarray, scores: np.ndarray) -> list[str]:
    if len(broken := np.flatnonzero(~np.isfinite(scores).all(axis=1))):
        raise Failure(f"The model's scores for video {ids[broken[0]]!r} are not finite.")
    # The shortest digits that keep every score distinct: rounding would make ties, and move the metrics.
    rows = zip(classes.tolist(), scores.astype(str).tolist(), strict=True)
    return [" ".join(map("{} {}".format, *row)) for row in rows]


def read_predictions(file: BinaryIO, source: str, num_classes: int = MAX_CLASSES) -> Iterator[Prediction]:
    """Each row in turn, with any number of pairs. `source` names the file in refusals."""
    lines: dict[str, int] = {}
    for line, (cell, pairs) in read_rows(file, source, HEADER):
        video = from_text(cell)
        try:
            if not video:
                raise ValueError("the id is blank")
            if lines.setdefault(video, line) != line:
                raise ValueError(f"it is already on line {lines[video]}")
            classes, scores = _parse_pairs(pairs, num_classes)
        except ValueError as error:
            raise InputError(f"{source}, line {line}, video {video[:200]!r}: {error}.") from None
        yield Prediction(line, video, classes, scores)
    if not lines:
        raise InputError(f"{source} has a header but no predictions.")


def _parse_pairs(pairs: str, num_classes: int) -> tuple[list[int], list[float]]:
    words = pairs.split()
    if len(words) % 2:
        raise ValueError(f"expected `class score` pairs, got an odd number of values ({len(words)})")
    scores: dict[int, float] = {}
    for label, value in zip(words[::2], words[1::2], strict=True):
        try:
            index, score = int(label), float(value)
        except ValueError:
            raise ValueError(f"expected a pair such as '3 0.25', got '{label[:40]} {value[:40]}'") from None
        if not 0 <= index < num_classes:
            raise ValueError(f"expected a class from 0 to {num_classes - 1}, got {index}")
        if not math.isfinite(score):
            raise ValueError(f"expected a finite score for class {index}, got {value}")
        if index in scores:
            raise ValueError(f"class {index} is given twice")
        scores[index] = score
    return list(scores), list(scores.values())
