"""What is worth saying about the classes: which are common, which too rare, and which look misspelt."""

import re

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from filmgate.base.console import counted
from filmgate.data.vocabulary import Vocabulary

SHOWN = 5
SHOWN_PAIRS = 10
FEWEST_TO_LEARN = 5
COMMONER = 4
"""A name may be a misspelling of one that has at least so many times its videos."""


def extremes(counts: np.ndarray, vocabulary: Vocabulary) -> tuple[dict[str, int], dict[str, int]]:
    """The commonest and the rarest of the classes that have videos, by name. `counts` has each class's videos."""
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    commonest = {vocabulary.name(label): int(counts[label]) for label in order[:SHOWN]}
    rarest = {vocabulary.name(label): int(counts[label]) for label in order[SHOWN:][::-1][:SHOWN]}
    return commonest, rarest


def rare_classes(train: np.ndarray, test: np.ndarray | None, vocabulary: Vocabulary) -> list[str]:
    """Sentences on classes too rare to learn or to judge, from each class's videos in the two splits."""
    notices = []
    too_few = (train > 0) & (train < FEWEST_TO_LEARN)
    if test is not None:
        too_few |= (train == 0) & (test > 0)
    if too_few.any():
        classes = counted(int(too_few.sum()), "class")
        listed = _listed(too_few, train, vocabulary)
        notices.append(f"{classes} with under {FEWEST_TO_LEARN} training videos, too few to learn: {listed}")
    if test is not None:
        untested = (train > 0) & (test == 0)
        if untested.any():
            classes = counted(int(untested.sum()), "class")
            notices.append(f"{classes} with no test video, and so not judged: {_listed(untested, train, vocabulary)}")
    return notices


def _listed(chosen: np.ndarray, counts: np.ndarray, vocabulary: Vocabulary) -> str:
    labels = np.flatnonzero(chosen).tolist()
    more = f" and {len(labels) - SHOWN:,} more" if len(labels) > SHOWN else ""
    return ", ".join(f"{vocabulary.name(label)} ({counts[label]:,})" for label in labels[:SHOWN]) + more


def misspelt_classes(counts: np.ndarray, vocabulary: Vocabulary) -> list[str]:
    """A sentence on the rare names that are within a letter or two of a much commoner one, if there are any."""
    names = [entity.name.casefold() for entity in vocabulary.classes]
    common = {label: names[label] for label in np.flatnonzero(counts >= COMMONER).tolist()}
    pairs = []
    for label in np.flatnonzero(COMMONER * counts <= counts.max(initial=0)).tolist():
        for other in _near(names[label], common):
            if counts[other] >= COMMONER * max(1, counts[label]):
                pair = [f"{vocabulary.name(member)!r} ({counts[member]:,})" for member in (label, other)]
                pairs.append(" and ".join(pair))
                break
    if not pairs:
        return []
    more = f"; and {len(pairs) - SHOWN_PAIRS:,} more" if len(pairs) > SHOWN_PAIRS else ""
    return [f"Separate classes that may be one, misspelt: {'; '.join(pairs[:SHOWN_PAIRS])}{more}"]


def _near(name: str, others: dict[int, str]) -> list[int]:
    """The ids of the names within a letter, or two of a long one. Names that differ in their digits are a series."""
    if len(name) <= 2:
        return []
    matches = process.extract(name, others, scorer=OSA.distance, score_cutoff=2 if len(name) > 6 else 1)
    return [label for other, _, label in matches if re.findall(r"\d+", other) == re.findall(r"\d+", name)]
