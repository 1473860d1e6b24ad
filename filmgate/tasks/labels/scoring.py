"""Scores a predictions file against labelled records."""

from collections.abc import Sequence
from itertools import chain, islice

import numpy as np

from filmgate import storage
from filmgate.config.data import RecordFormat
from filmgate.data.sources.files import distinct_videos
from filmgate.inference.kaggle import MAX_CLASSES, Prediction, read_predictions
from filmgate.metrics import Ranking
from filmgate.runtime.console import counted, warn
from filmgate.runtime.errors import InputError
from filmgate.storage.backend import File


def score_videos(predictions: str, truth: Sequence[File], form: RecordFormat) -> dict[str, float]:
    """Every true video counts, so leaving one out can never raise a score."""
    if storage.stat(predictions) is None:
        raise InputError(f"{predictions}: no such predictions file")
    no_features = form.model_copy(update={"kind": "fields"})
    labels = {video.id: video.labels for video in distinct_videos(truth, no_features)}
    if not any(labels.values()):
        raise InputError(f"Expected labels in {truth[0].uri} and the other truth files, but no video has any")
    for video, ids in labels.items():
        if ids and not 0 <= ids[0] <= ids[-1] < MAX_CLASSES:
            raise InputError(f"Video {video!r} of the truth: expected labels from 0 to {MAX_CLASSES - 1}, found {ids}")

    total, unknown, rankings = len(labels), 0, []
    with storage.open_file(predictions) as file:
        rows = read_predictions(file, predictions)
        while batch := list(islice(rows, 4096)):
            known = [row for row in batch if row.id in labels]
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
