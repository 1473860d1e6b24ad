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
    """The float64 logits of probabilities, kept finite at 0 and 1."""
    return logit(np.clip(np.asarray(scores, np.float64), 1e-7, 1 - 1e-7))


@dataclass(frozen=True)
class Pairs:
    """Predictions on held-out videos, as entries of a class and a score. Each array but the last is [entries]."""

    classes: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    """How many of the entry's predictions are right."""
    counts: np.ndarray
    """How many predictions the entry stands for."""
    positives: np.ndarray
    """[classes], how many true cases each class has, predicted or not."""

    def above(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For [classes] thresholds: [classes] how many predictions reach them, and how many of those are right."""
        is_tag = self.scores >= thresholds[self.classes]
        classes = self.classes[is_tag]
        tags = np.bincount(classes, self.counts[is_tag], len(self.positives))
        right = np.bincount(classes, self.hits[is_tag], len(self.positives))
        return tags.astype(float), right.astype(float)


def fit_thresholds(pairs: Pairs, precision: float | None = None) -> np.ndarray | None:
    """[classes] thresholds for the best F1, or for the most recall at a `precision`. None if no prediction is right.

    Each class's own best threshold is drawn towards the best shared one, the more so the fewer positives it has.
    """
    if not pairs.hits.any():
        return None
    pair_logits = logits(pairs.scores)
    all_positives = pairs.positives.sum()
    shared_cut = _best_cut(pair_logits, pairs.hits, pairs.counts, all_positives, precision)

    cuts = np.full(len(pairs.positives), shared_cut)
    for rows in _rows_by_class(pairs.classes):
        if not pairs.hits[rows].any():
            continue
        label = pairs.classes[rows[0]]
        positives = pairs.positives[label]
        own_cut = _best_cut(pair_logits[rows], pairs.hits[rows], pairs.counts[rows], positives, precision)
        cuts[label] += (own_cut - shared_cut) * positives / (positives + PRIOR_POSITIVES)

    tags, right = pairs.above(expit(cuts))
    if precision and not _reaches_precision(right.sum(), tags.sum(), precision):
        # Moving towards the shared cut has cost precision, so all the cuts are raised together.
        margins = pair_logits - cuts[pairs.classes]
        cuts += max(0, _best_cut(margins, pairs.hits, pairs.counts, all_positives, precision))
    return expit(cuts)


def _rows_by_class(classes: np.ndarray) -> list[np.ndarray]:
    """For each class that occurs, the places at which it does."""
    order = np.argsort(classes, kind="stable")
    class_starts = np.flatnonzero(np.diff(classes[order])) + 1
    return np.split(order, class_starts)


def _reaches_precision(right: np.ndarray, tags: np.ndarray, precision: float) -> np.ndarray:
    """Asks for a standard error to spare, since a cut that is chosen on some videos does a little worse on others."""
    standard_error = np.sqrt(tags * precision * (1 - precision))
    return right >= np.minimum(tags, precision * tags + standard_error)


def _best_cut(
    pair_logits: np.ndarray, hits: np.ndarray, counts: np.ndarray, positives: float, precision: float | None
) -> float:
    """The best place to cut some logits: halfway between the last that is kept and the next."""
    negated, level_of_pair = np.unique(-pair_logits, return_inverse=True)
    levels = -negated  # the distinct logits, from the highest down
    hits_at_level = np.bincount(level_of_pair, hits)
    right = np.cumsum(hits_at_level)
    tags = np.cumsum(np.bincount(level_of_pair, counts))

    if precision is None:
        half_f1 = right / (tags + positives)
        last_kept = int(np.argmax(half_f1))
    else:
        precise_levels = np.flatnonzero(_reaches_precision(right, tags, precision) & (hits_at_level > 0))
        if not len(precise_levels):
            return float(levels[0] + 1)
        last_kept = int(precise_levels[-1])

    if last_kept + 1 == len(levels):
        return float(levels[last_kept] - 1)
    return float((levels[last_kept] + levels[last_kept + 1]) / 2)


def fit_calibration(pairs: Pairs) -> tuple[float, np.ndarray]:
    """The slope a and the [classes] offsets b that make σ(a logit(score) + b) a probability, by Platt's method.

    The offsets are drawn towards a shared one, and that and the slope towards no change.
    """
    pair_logits = logits(pairs.scores)
    classes = len(pairs.positives)
    # The weights are the slope, the shared offset, and each class's distance from that offset.
    unchanged = np.r_[1.0, np.zeros(1 + classes)]
    penalties = np.r_[4.0, 1.0, np.full(classes, OFFSET_SPREAD**-2)]

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        calibrated = weights[0] * pair_logits + weights[1] + weights[2:][pairs.classes]
        cross_entropy = pairs.counts @ np.logaddexp(0, calibrated) - pairs.hits @ calibrated
        errors = pairs.counts * expit(calibrated) - pairs.hits
        gradient = np.r_[errors @ pair_logits, errors.sum(), np.bincount(pairs.classes, errors, classes)]
        moved = weights - unchanged
        return cross_entropy + penalties @ moved**2 / 2, gradient + penalties * moved

    options = {"maxiter": 100, "ftol": 1e-7}
    weights = minimize(loss_and_gradient, unchanged, jac=True, method="L-BFGS-B", options=options).x
    return float(weights[0]), weights[1] + weights[2:]
