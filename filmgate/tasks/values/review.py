"""The videos on which each value was furthest off, and a table of every test video."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from filmgate.data import present
from filmgate.tasks.judging import Review, Scorer, Thumbnails
from filmgate.tasks.report import render
from filmgate.tasks.values.judging import ValueEvaluator, ValueResults

SHOWN = 8
"""The videos that the report lists for each output."""


def value_review(
    evaluator: ValueEvaluator, results: Sequence[ValueResults], candidate: Scorer, thumbnails: Thumbnails
) -> Review:
    """The candidate's worst videos for each output, and the table `values`. `results` start with the candidate's."""
    videos = evaluator.videos
    ids = evaluator.data.ids(videos)
    columns = {"id": pa.array(ids)}
    worst_by_output = {}
    for name, predicted in _predicted_values(evaluator, candidate).items():
        truth = videos.fields[name]
        columns[name] = pa.array(truth, from_pandas=True)
        columns[f"{name} predicted"] = pa.array(predicted)
        labelled = np.flatnonzero(present(truth))
        if not len(labelled):
            continue
        losses = results[0].answers[name].terms()["loss"]
        worst = labelled[np.argsort(-losses, kind="stable")[:SHOWN]]
        worst_by_output[name] = [
            (ids[video], picture, _text(truth[video]), _text(predicted[video]))
            for video, picture in zip(worst, thumbnails(videos[worst]), strict=True)
        ]
    return Review(render(__package__, "review.html", groups=worst_by_output), {"values": pa.table(columns)})


def _predicted_values(evaluator: ValueEvaluator, scorer: Scorer) -> dict[str, np.ndarray]:
    """For each output, [videos] numbers, probabilities, or names of the likeliest categories."""
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in evaluator.task.outputs}
    for _, clips in evaluator.batches():
        outputs = scorer.outputs(clips)
        for name in pieces:
            values = outputs[name]
            categories = scorer.fields.summaries[name].categories
            if categories:
                values = np.array(categories, object)[values.argmax(axis=1)]
            pieces[name].append(values)
    return {name: np.concatenate(values) for name, values in pieces.items()}


def _text(value: object) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"
