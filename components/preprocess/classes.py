"""What is worth saying about the classes: which are common, which too rare, and which look misspelt."""

import re

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from filmgate.base.console import counted
from filmgate.data.vocabulary import Vocabulary

SHOWN = 5
FEWEST_TO_LEARN = 5


def _listed(ids: np.ndarray, counts: np.ndarray, vocabulary: Vocabulary) -> str:
    more = f" and {len(ids) - SHOWN:,} more" if len(ids) > SHOWN else ""
    return ", ".join(f"{vocabulary.name(at)} ({counts[at]:,})" for at in ids[:SHOWN].tolist()) + more


def extremes(counts: np.ndarray, vocabulary: Vocabulary) -> tuple[dict[str, int], dict[str, int]]:
    """The commonest and the rarest of the classes that have videos, by name."""
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    common, rare = order[:SHOWN], order[SHOWN:][::-1][:SHOWN]
    return {vocabulary.name(at): int(counts[at]) for at in common}, {
        vocabulary.name(at): int(counts[at]) for at in rare
    }


def rare_classes(train: np.ndarray, test: np.ndarray | None, vocabulary: Vocabulary) -> list[str]:
    """From each class's videos in the two splits."""
    notices, used = [], (train if test is None else train + test) > 0
    if len(few := np.flatnonzero(used & (train < FEWEST_TO_LEARN))):
        listed = _listed(few, train, vocabulary)
        notices.append(
            f"{counted(len(few), 'class')} with under {FEWEST_TO_LEARN} training videos, too few to learn: {listed}"
        )
    if test is not None and len(unseen := np.flatnonzero(used & (test == 0))):
        listed = _listed(unseen, train, vocabulary)
        notices.append(f"{counted(len(unseen), 'class')} with no test video, and so not judged: {listed}")
    return notices


def misspelt_classes(counts: np.ndarray, vocabulary: Vocabulary) -> list[str]:
    """A rare name within a letter or two of a much commoner one. Names that differ in their digits are a series."""
    names, pairs = [each.name.casefold() for each in vocabulary.classes], []
    common = {at: names[at] for at in np.flatnonzero(counts >= 4).tolist()}
    for at in np.flatnonzero(4 * counts <= counts.max(initial=0)).tolist():
        near = process.extract(names[at], common, scorer=OSA.distance, score_cutoff=1 + (len(names[at]) > 6))
        for name, _, other in near if len(names[at]) > 2 else ():
            if counts[other] >= 4 * max(1, counts[at]) and re.findall(r"\d+", name) == re.findall(r"\d+", names[at]):
                pairs.append(
                    f"{vocabulary.name(at)!r} ({counts[at]:,}) and {vocabulary.name(other)!r} ({counts[other]:,})"
                )
                break
    more = f"; and {len(pairs) - 2 * SHOWN:,} more" if len(pairs) > 2 * SHOWN else ""
    return [f"Separate classes that may be one, misspelt: {'; '.join(pairs[: 2 * SHOWN])}{more}"] if pairs else []
