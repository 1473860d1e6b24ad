"""The classes at either end of the results, and the precision-recall curve."""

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
    name: str
    videos: int
    ap: float
    gain: float | None


@dataclass(frozen=True)
class Extremes:
    top: list[ClassResult]
    bottom: list[ClassResult]
    min_videos: int
    by_gain: bool


def class_sections(vocabulary: Vocabulary, candidate: Ranking, champion: Ranking | None = None) -> Markup:
    if not len(candidate.labels):
        return Markup()
    classes, curve = extremes(candidate, champion, vocabulary), precision_recall(candidate, champion)
    return render(__package__, "classes.html", classes=classes, precision_recall=curve)


def extremes(candidate: Ranking, champion: Ranking | None, vocabulary: Vocabulary) -> Extremes:
    """The classes that gained and lost most AP; with no champion, those with the best and the worst."""
    positives, ap = candidate.class_positives(), candidate.class_ap()
    least = next((least for least in _MIN_POSITIVES if (positives >= least).sum() >= 2 * _ROWS), 1)
    eligible = np.flatnonzero(positives >= least)
    merit = ap if champion is None else ap - champion.class_ap()
    order = eligible[np.argsort(-merit[eligible], kind="stable")]
    if champion is None:
        top, bottom = np.array_split(order, 2)
    else:
        top, bottom = order[merit[order] > 0], order[merit[order] < 0]

    def rows(classes: np.ndarray) -> list[ClassResult]:
        return [
            ClassResult(vocabulary.name(at), positives[at], ap[at], None if champion is None else merit[at])
            for at in classes[:_ROWS]
        ]

    return Extremes(rows(top), rows(bottom[::-1]), least, by_gain=champion is not None)


def precision_recall(candidate: Ranking, champion: Ranking | None) -> Markup:
    def draw(axes: Axes) -> None:
        for name, ranking, colour in ("Champion", champion, GREY), ("Candidate", candidate, BLUE):
            if ranking is not None:
                precision, recall = ranking.precision_recall()
                # Each precision holds from the recall before it, so the area under the steps is GAP.
                axes.stairs(precision, np.r_[0, recall], baseline=None, color=colour, lw=1.8, label=name)
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(loc="lower left", reverse=True)

    return svg_chart("Precision against recall", (9.6, 3.4), draw)
