"""How well a model's tags did, as counts and as plain sentences. Every task words its results through these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa
from scipy.special import betaincinv

from filmgate.base.console import counted
from filmgate.config import LABELS
from filmgate.data.problems import name_some
from filmgate.metrics.bucketed import FromMeans, Means
from filmgate.registry import ModelCard, StoredModel

USUAL_LIKENESS = 0.5
PRIOR_GROUPS = 10
"""Few groups say little of how alike the results within a group are. So the correlation that they show is drawn towards
`USUAL_LIKENESS`, as if so many more groups had shown that."""


@dataclass(frozen=True)
class ClassCounts:
    """One output's tags on the test videos. Each array is [classes]."""

    names: Sequence[str]
    positives: np.ndarray
    """The true cases."""
    tags: np.ndarray
    right: np.ndarray
    """The tags that are true."""

    def table(self) -> pa.Table:
        """A row for each class."""
        columns = {
            "name": self.names,
            "found": self.right,
            "missed": self.positives - self.right,
            "tags": self.tags,
            "precision": self.right / np.maximum(self.tags, 1),
            "recall": self.right / np.maximum(self.positives, 1),
        }
        return pa.table(columns)

    def findings(self, output: str = "") -> list[str]:
        """Sentences on the classes that were never found. `output` names the output, unless it is the label head."""
        never_found = list(compress(self.names, (self.positives > 0) & (self.right == 0)))
        if not never_found:
            return []
        where = f" in {output}" if output else ""
        return [f"Never found{where}: {name_some(never_found)}."]

    def precision_findings(self, model: StoredModel, output: str) -> list[str]:
        """Sentences on a `tags.precision` that the thresholds of one of the model's outputs do not give."""
        asked = model.card.tags.precision
        if asked is None:
            return []
        fitted = model.thresholds.outputs.get(output)
        is_reached = fitted is not None and fitted.precision_reached
        tags = int(self.tags.sum())
        right = int(self.right.sum())
        if is_reached and tags and right >= asked * tags:
            return []
        result = f"{right:,} of {counted(tags, 'tag')} right" if tags else "no tag at all"
        where = "" if output == LABELS else f" for {output}"
        if is_reached:
            return [f"tags.precision is {asked:g}, but{where} the test videos got {result}."]
        return [
            f"tags.precision of {asked:g} cannot be reached{where} on the validate split. "
            f"With the most precise thresholds that still give tags there, the test videos got {result}."
        ]


def video_noun(card: ModelCard) -> str:
    """What a model's users call one of its videos."""
    return "clip" if card.extraction else "video"


def share_sentence(right: np.ndarray, cases: np.ndarray, groups: np.ndarray, noun: str, outcome: str) -> str:
    """Such as "93 of 95 clips right (92% to 99%)". The arrays are as for `share_interval`."""
    low, high = share_interval(right, cases, groups)
    interval = f"{math.floor(100 * low)}% to {math.ceil(100 * high)}%"
    return f"{int(right.sum()):,} of {counted(int(cases.sum()), noun)} {outcome} ({interval})"


def share_interval(right: np.ndarray, cases: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """A 95% interval for the share of cases that are right, from each video's counts of both, and its group.

    It is Clopper and Pearson's, on as many independent cases as the groups amount to (Korn and Graubard, 1998).
    """
    _, group_of = np.unique(groups, return_inverse=True)
    sizes = np.bincount(group_of, cases)
    total = sizes.sum()
    if not total:
        return 0.0, 1.0
    share = right.sum() / total
    group_count = np.count_nonzero(sizes)
    companions = np.square(sizes).sum() / total - 1  # how many other cases are in a case's group, on average

    likeness = 0.0
    if companions and 0 < share < 1:
        residuals = np.bincount(group_of, right) - share * sizes
        variance_ratio = np.square(residuals).sum() / (total * share * (1 - share))
        likeness = float(np.clip((variance_ratio - 1) / companions, 0, 1))
    likeness = (group_count * likeness + PRIOR_GROUPS * USUAL_LIKENESS) / (group_count + PRIOR_GROUPS)
    independent = total / (1 + companions * likeness)

    successes = share * independent
    failures = independent - successes
    low = betaincinv(successes, failures + 1, 0.025) if share > 0 else 0
    high = betaincinv(successes + 1, failures, 0.975) if share < 1 else 1
    return float(low), float(high)


def tag_f1(right: np.ndarray, tags: np.ndarray, positives: np.ndarray, buckets: np.ndarray) -> FromMeans:
    """The micro F1 as the gate resamples it, from each video's counts of right tags, tags and true labels."""
    terms = {"right": right.astype(float), "both": tags.astype(float) + positives}
    return FromMeans(terms, buckets, _f1)


def tag_precision(right: np.ndarray, tags: np.ndarray, buckets: np.ndarray) -> FromMeans:
    """The share of tags that are right, as the gate resamples it, from each video's counts of right tags and tags."""
    terms = {"right": right.astype(float), "tags": tags.astype(float)}
    return FromMeans(terms, buckets, lambda means: means["right"] / np.maximum(means["tags"], 1e-12))


def _f1(means: Means) -> np.ndarray:
    return 2 * means["right"] / np.maximum(means["both"], 1e-12)
