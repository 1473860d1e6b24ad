"""The videos on which each value was furthest off, and a table of every test video."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from filmgate.data import present
from filmgate.tasks.judging import Review, Scorer, Thumbnails
from filmgate.tasks.report import render
from filmgate.tasks.values.judging import ValueEvaluator, ValueResults

SHOWN = 8


def value_review(
    evaluator: ValueEvaluator, results: Sequence[ValueResults], candidate: Scorer, thumbnails: Thumbnails
) -> Review:
    videos, summaries, ids = evaluator.videos, candidate.fields.summaries, evaluator.data.ids(evaluator.videos)
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in evaluator.task.outputs}
    for _, clips in evaluator.batches():
        outputs = candidate.outputs(clips)
        for name, found in pieces.items():
            categories = np.array(summaries[name].categories, object)
            found.append(categories[outputs[name].argmax(axis=1)] if len(categories) else outputs[name])
    table, groups = {"id": pa.array(ids)}, {}
    for name, found in pieces.items():
        truth, predicted = videos.fields[name], np.concatenate(found)
        table |= {name: pa.array(truth, from_pandas=True), f"{name} predicted": pa.array(predicted)}
        if len(known := np.flatnonzero(present(truth))):
            worst = known[np.argsort(-results[0].answers[name].terms()["loss"], kind="stable")[:SHOWN]]
            shown = zip(worst, thumbnails(videos[worst]), strict=True)
            groups[name] = [(ids[at], picture, _text(truth[at]), _text(predicted[at])) for at, picture in shown]
    return Review(render(__package__, "review.html", groups=groups), {"values": pa.table(table)})


def _text(value: object) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"
