"""Scores a file of segment predictions against rated records, as Kaggle did in 2019."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from filmgate import storage
from filmgate.config.data import RecordFormat
from filmgate.data.sources.files import distinct_videos
from filmgate.runtime.console import counted, warn
from filmgate.runtime.errors import InputError
from filmgate.storage.backend import File
from filmgate.tasks.segments.best import SUBMISSION_LIMIT
from filmgate.tasks.segments.kaggle import escaped, read_segments
from filmgate.tasks.segments.metrics import RatedScores


def score_segments(predictions: str, truth: Sequence[File], form: RecordFormat) -> dict[str, float]:
    """MAP@100000. The cap comes first, so repeated and unrated segments use up places, but count for nothing else."""
    if storage.stat(predictions) is None:
        raise InputError(f"{predictions}: no such predictions file")
    rows, positive = _ratings(truth, form)
    # Dense class numbers, so that no id in the records decides the size of an array.
    labels, scores = np.empty(len(positive), np.intp), np.full(len(positive), -np.inf)
    for number, rated in enumerate(rows.values()):
        labels[list(rated.values())] = number

    missing, capped = set(rows), 0
    with storage.open_file(predictions) as file:
        for label, segments in read_segments(file, predictions):
            rated = rows.get(label, {})
            found = list(dict.fromkeys(map(rated.get, filter(rated.__contains__, segments[:SUBMISSION_LIMIT]))))
            scores[np.array(found, np.intp)] = -np.arange(len(found))
            missing.discard(label)
            capped += len(segments) > SUBMISSION_LIMIT
    if capped:
        warn(f"{counted(capped, 'class')} with more than {SUBMISSION_LIMIT:,} segments, of which only those count")
    if missing:
        warn(f"{counted(len(missing), 'rated class')} with no row, such as {min(missing)}, counted as missed")
    if np.isinf(scores).all():
        label, rated = next(iter(rows.items()))
        warn(f"no predicted segment is rated for its class; class {label} has ratings such as {next(iter(rated))!r}")
    scored = RatedScores(np.arange(len(positive), dtype=np.uint64), labels, scores, positive)
    return {"segment_map": scored.metrics()["segment_map"]}


def _ratings(truth: Sequence[File], form: RecordFormat) -> tuple[dict[int, dict[str, int]], np.ndarray]:
    """For each class, the row of each of its rated segments; and whether each row is positive."""
    rows: dict[int, dict[str, int]] = defaultdict(dict)
    positive, late = list[bool](), 0
    for video in distinct_videos(truth, form):
        for rating in video.ratings:
            segment = f"{escaped(video.id)}:{rating.start}"
            if video.layout.kind == "frame" and rating.start >= len(video.frames):
                late += 1
            elif segment not in (rated := rows[rating.label]):
                rated[segment] = len(positive)
                # Other tools write an id as it is.
                rated.setdefault(f"{video.id}:{rating.start}", len(positive))
                positive.append(rating.score > 0.5)
    if late:
        warn(f"{counted(late, 'segment rating')} left out for starting past the last frame")
    if not any(positive):
        found = "none is positive" if positive else "no video has any"
        raise InputError(f"Expected segment ratings in {truth[0].uri} and the other truth files, but {found}")
    return rows, np.array(positive)
