"""Losses and metrics under the Garden's names, by its rules, and laid out as it prints them."""

import textwrap
from collections.abc import Callable
from pprint import pformat
from typing import Any

import numpy as np

from filmgate.metrics import Ranking
from filmgate.runs.manifests import Epoch
from filmgate.tasks.labels.judging import LabelResults
from filmgate.tasks.segments.judging import SegmentResults
from filmgate.tasks.segments.metrics import RatedScores


def penalty(model: Any, l2: float) -> float:
    """The L2 term of the loss, on the Garden's scale. `l2` is on ours."""
    squares = sum(float(np.square(kernel.numpy()).sum(dtype=np.float64)) for kernel in model.kernels)
    return l2 / model.classes / 2 * squares


def of_training(epoch: Epoch, classes: int, l2_term: float, rate_scale: float, batch_size: int) -> dict[str, float]:
    """An epoch's learning rate, losses and speed, by the Garden's names.

    `l2_term` is from `penalty`, and `rate_scale` turns our learning rate into the Garden's.
    """
    losses = _losses(epoch.loss / classes, l2_term, "training_loss")
    pace = {"steps_per_second": epoch.videos_per_second / batch_size}
    return {"learning_rate": epoch.learning_rate * rate_scale} | losses | pace


def of_evaluation(
    evaluated: LabelResults | SegmentResults, classes: int, top_k: int, l2_term: float
) -> dict[str, float]:
    """An evaluation's metrics and losses, by the Garden's names.

    The loss is a mean over the pairs that count: every class of a video, or the rated ones of a segment.
    """
    if isinstance(evaluated, LabelResults):
        ranking = evaluated.ranking
        pairs = len(ranking) * classes
    else:
        ranking = _ranking(evaluated.rated, classes, top_k)
        pairs = len(evaluated.rated)
    metrics = ranking.metrics()
    return {
        "avg_hit_at_one": metrics["hit_at_one"],
        "avg_perr": metrics["perr"],
        "gap": metrics["gap"],
        # The Garden counts a class with no positives as 0.
        "map": float(np.nan_to_num(ranking.class_ap()).mean()),
        **_losses(evaluated.loss / pairs, l2_term, "validation_loss"),
    }


def _losses(model_loss: float, l2_term: float, name: str) -> dict[str, float]:
    total = model_loss + l2_term
    return {"model_loss": model_loss, "total_loss": total, name: total}


def _ranking(rated: RatedScores, classes: int, top_k: int) -> Ranking:
    """Each segment as a video for which only its rated classes are predicted."""
    order = np.argsort(rated.segment, kind="stable")
    _, firsts, segment = np.unique(rated.segment[order], return_index=True, return_inverse=True)
    places = np.arange(len(order)) - firsts[segment]  # of each rating, among its segment's
    labels = np.full((len(firsts), places.max() + 1), -1)  # each segment's true classes, padded with -1
    labels[segment, places] = np.where(rated.positive, rated.label, -1)[order]
    ids = np.split(rated.label[order], firsts[1:])
    scores = np.split(rated.score[order], firsts[1:])
    return Ranking.of_lists(ids, scores, labels, top_k, classes)


class Output:
    """Passes results to `write` in the Garden's layout, and remembers the latest."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self.step = 0
        self.last: dict[str, float] = {}
        """The latest value of each result."""

    def show(self, phase: str, step: int, results: dict[str, float]) -> None:
        """Writes a step's results. `phase` is `train` or `eval`."""
        self.step = step
        self.last = self.last | results
        shown = dict(results)
        pace = shown.pop("steps_per_second", None)
        heading = [f"{phase:>5}", f"step: {step:6}"]
        if pace is not None:
            heading.append(f"steps/sec: {pace:6.1f}")
        heading.append("output:")
        self._write(" | ".join(heading) + "\n" + textwrap.indent(pformat(shown), "    "))
