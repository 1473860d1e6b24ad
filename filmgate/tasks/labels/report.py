"""The report's sections on the best and the worst classes, and on precision against recall."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from filmgate.data.vocabulary import Vocabulary
from filmgate.metrics import Ranking
from filmgate.tasks.report import BLUE, GREY, render, svg_chart

_ROWS = 10
# The AP of a class with one or two positives swings from 0 to 1 by luck, and would fill both lists.
_MIN_POSITIVES = (20, 5, 1)


@dataclass(frozen=True)
class ClassResult:
    """One class's row in the report."""

    name: str
    videos: int
    """The test videos that have the class."""
    ap: float
    gain: float | None
    """The candidate's AP less the champion's, if there is a champion."""


@dataclass(frozen=True)
class Extremes:
    """The classes at either end of the results, each list from its most extreme class."""

    top: list[ClassResult]
    bottom: list[ClassResult]
    min_videos: int
    """Classes with fewer test videos are left out."""
    by_gain: bool
    """Whether the classes are ordered by their gain on the champion, and not by their AP."""


def class_sections(vocabulary: Vocabulary, candidate: Ranking, champion: Ranking | None = None) -> Markup:
    """Both sections as HTML, from two rankings of the same videos. Empty if no video has a label."""
    if not len(candidate.labels):
        return Markup()
    classes = extremes(candidate, champion, vocabulary)
    return render(__package__, "classes.html", classes=classes, precision_recall=precision_recall(candidate, champion))


def extremes(candidate: Ranking, champion: Ranking | None, vocabulary: Vocabulary) -> Extremes:
    """The classes that gained and lost most AP; with no champion, those with the best and the worst."""
    positives = candidate.class_positives()
    ap = candidate.class_ap()
    gain = None if champion is None else ap - champion.class_ap()
    min_positives = _min_positives(positives)
    eligible = np.flatnonzero(positives >= min_positives)
    if gain is None:
        order = eligible[np.argsort(-ap[eligible], kind="stable")]
        top, bottom = np.array_split(order, 2)
    else:
        order = eligible[np.argsort(-gain[eligible], kind="stable")]
        top = order[gain[order] > 0]
        bottom = order[gain[order] < 0]

    def row(label: int) -> ClassResult:
        return ClassResult(vocabulary.name(label), positives[label], ap[label], None if gain is None else gain[label])

    return Extremes(
        top=[row(label) for label in top[:_ROWS]],
        bottom=[row(label) for label in bottom[::-1][:_ROWS]],
        min_videos=min_positives,
        by_gain=gain is not None,
    )


def _min_positives(positives: np.ndarray) -> int:
    """The highest of `_MIN_POSITIVES` that leaves enough classes to fill both lists."""
    for least in _MIN_POSITIVES:
        if (positives >= least).sum() >= 2 * _ROWS:
            return least
    return 1


def precision_recall(candidate: Ranking, champion: Ranking | None) -> Markup:
    """A chart of each model's precision against its recall, over the pooled pairs."""

    def draw(axes: Axes) -> None:
        for name, ranking, colour in ("Champion", champion, GREY), ("Candidate", candidate, BLUE):
            if ranking is not None:
                precision, recall = ranking.precision_recall()
                # Each precision holds from the recall before it, so the area under the steps is GAP.
                axes.stairs(precision, np.r_[0, recall], baseline=None, color=colour, lw=1.8, label=name)
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(loc="lower left", reverse=True)

    return svg_chart("Precision against recall", (9.6, 3.4), draw)
