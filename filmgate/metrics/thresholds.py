"""Where to cut each class's scores, and how to read a score as a probability."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

PRIOR_POSITIVES = 20
"""A class with so many positives has a threshold halfway, in logits, between its own and the shared one."""
OFFSET_SPREAD = 0.5
"""How far, in logits, one class's calibration is expected to be from the others'."""


def logits(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(np.asarray(scores, np.float64), 1e-7, 1 - 1e-7))


@dataclass(frozen=True)
class Pairs:
    """Predictions on held-out videos. Each entry stands for `counts` of them, of which `hits` are right."""

    classes: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    counts: np.ndarray
    positives: np.ndarray
    """[classes], how many true cases each class has, predicted or not."""

    def above(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each class, how many predictions reach its threshold, and how many of those are right."""
        kept, size = self.scores >= thresholds[self.classes], len(self.positives)
        return np.bincount(self.classes, kept * self.counts, size), np.bincount(self.classes, kept * self.hits, size)


def fit_thresholds(pairs: Pairs, precision: float | None = None) -> np.ndarray | None:
    """[classes] for the best F1, or for the most recall at a precision. None if no prediction is right."""
    if not pairs.hits.any():
        return None
    x, total = logits(pairs.scores), pairs.positives.sum()
    shared = _cut(x, pairs.hits, pairs.counts, total, precision)
    cuts, order = np.full(len(pairs.positives), shared), np.argsort(pairs.classes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(pairs.classes[order])) + 1):
        if pairs.hits[rows].any():
            positives = pairs.positives[label := pairs.classes[rows[0]]]
            own = _cut(x[rows], pairs.hits[rows], pairs.counts[rows], positives, precision)
            cuts[label] += (own - shared) * positives / (positives + PRIOR_POSITIVES)
    thresholds = expit(cuts)
    tags, right = pairs.above(thresholds)
    if precision and not _reaches(right.sum(), tags.sum(), precision):
        thresholds = expit(cuts + max(0, _cut(x - cuts[pairs.classes], pairs.hits, pairs.counts, total, precision)))
    return thresholds


def _reaches(right: np.ndarray, tags: np.ndarray, precision: float) -> np.ndarray:
    """With a standard error to spare, since a cut that is chosen on some videos does a little worse on others."""
    return right >= np.minimum(tags, precision * tags + np.sqrt(tags * precision * (1 - precision)))


def _cut(x: np.ndarray, hits: np.ndarray, counts: np.ndarray, positives: float, precision: float | None) -> float:
    """The best place to cut some logits: halfway between the last that is kept and the next."""
    values, place = np.unique(-x, return_inverse=True)
    gained = np.bincount(place, hits)
    right, tags = np.cumsum(gained), np.cumsum(np.bincount(place, counts))
    if precision is None:
        last = int(np.argmax(right / (tags + positives)))
    elif len(enough := np.flatnonzero(_reaches(right, tags, precision) & (gained > 0))):
        last = int(enough[-1])
    else:
        return float(-values[0] + 1)
    return float(-(values[last] + values[last + 1]) / 2 if last + 1 < len(values) else -values[last] - 1)


def fit_calibration(pairs: Pairs) -> tuple[float, np.ndarray]:
    """The slope a and each class's offset b of σ(a logit(score) + b), by Platt's method.

    The offsets are drawn towards a shared one, and that and the slope towards no change.
    """
    x, size = logits(pairs.scores), len(pairs.positives)
    start, stiffness = np.r_[1.0, np.zeros(1 + size)], np.r_[4.0, 1.0, np.full(size, OFFSET_SPREAD**-2)]

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z, moved = weights[0] * x + weights[1] + weights[2:][pairs.classes], weights - start
        errors = pairs.counts * expit(z) - pairs.hits
        loss = pairs.counts @ np.logaddexp(0, z) - pairs.hits @ z + stiffness @ moved**2 / 2
        return loss, np.r_[errors @ x, errors.sum(), np.bincount(pairs.classes, errors, size)] + stiffness * moved

    weights = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-7}).x
    return float(weights[0]), weights[1] + weights[2:]
