"""The classes at either end of the results."""

from dataclasses import dataclass

import numpy as np

from filmgate.data.sources.vocabulary import Vocabulary
from filmgate.metrics import Ranking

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
