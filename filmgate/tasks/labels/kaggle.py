"""Kaggle's CSV of video predictions (an id, then `class score` pairs, best first): writing, reading and scoring it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import numpy as np

from filmgate import storage
from filmgate.base.console import counted, warn
from filmgate.base.errors import InputError
from filmgate.data.cells import from_text
from filmgate.data.csv_reader import read_columns
from filmgate.metrics import Ranking
from filmgate.metrics.top import top_classes
from filmgate.tasks.batches import require_finite

HEADER = ("VideoId", "LabelConfidencePairs")

# The metrics keep a count for every id up to the highest, so a mistyped id must not pass for a class.
MAX_CLASSES = 10_000_000


class Prediction(NamedTuple):
    """One row of a predictions file."""

    line: int
    id: str
    classes: list[int]
    scores: list[float]


def format_pairs(ids: Sequence[str], all_scores: np.ndarray, top_k: int) -> list[str]:
    """A cell for each video, from its scores [videos, classes]."""
    classes, scores = top_classes(all_scores, top_k)
    require_finite(ids, scores)
    # The shortest digits that keep every score distinct: rounding would make ties, and move the metrics.
    rows = zip(classes.tolist(), scores.astype(str).tolist(), strict=True)
    return [" ".join(map("{} {}".format, *row)) for row in rows]


def read_predictions(file: BinaryIO, source: str, num_classes: int = MAX_CLASSES) -> Iterator[Prediction]:
    """Each row in turn, with any number of pairs. `source` names the file in error messages."""
    lines: dict[str, int] = {}
    for line, (cell, pairs) in read_columns(file, source, HEADER):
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


def score_videos(predictions: str, truth: Mapping[str, tuple[int, ...]]) -> dict[str, float]:
    """The metrics of a file of predictions. `truth` has each labelled video's rising class ids, by its id.

    Every true video counts, so leaving one out can never raise a score.
    """
    labels = dict(truth)
    for video, ids in labels.items():
        if ids and not 0 <= ids[0] <= ids[-1] < MAX_CLASSES:
            raise InputError(f"Video {video!r} of the truth: expected labels from 0 to {MAX_CLASSES - 1}, found {ids}")

    total, unknown, rankings = len(labels), 0, []
    with storage.open_file(predictions) as file:
        rows = read_predictions(file, predictions)
        while batch := list(islice(rows, 4096)):
            # A record's id may really have spaces around it.
            batch = [row if row.id in labels else row._replace(id=row.id.strip()) for row in batch]
            known = list({row.id: row for row in batch if row.id in labels}.values())
            unknown += len(batch) - len(known)
            rankings.append(_rank(known, [labels.pop(row.id) for row in known]))
    if len(labels) == total:
        raise InputError(f"No video of {predictions} is in the truth files, whose ids look like {next(iter(labels))!r}")
    if unknown:
        warn(f"{counted(unknown, 'predicted video')} not in the truth files, and so not scored")
    if labels:
        warn(f"{counted(len(labels), 'video')} with no prediction, such as {next(iter(labels))!r}, counted as missed")
        rankings.append(_rank([Prediction(0, video, [], []) for video in labels], list(labels.values())))
    return Ranking.concatenate(rankings).metrics()


def _rank(rows: Sequence[Prediction], labels: Sequence[tuple[int, ...]]) -> Ranking:
    counts = np.array([len(each) for each in labels], int)
    ids = np.full((len(labels), counts.max(initial=0)), -1)
    ids[np.arange(ids.shape[1]) < counts[:, None]] = list(chain.from_iterable(labels))
    return Ranking.of_lists([row.classes for row in rows], [row.scores for row in rows], ids)
