"""Average-mAP, as SoccerNet defines it. It is a function of counts that add up over videos."""

from functools import partial

import numpy as np

from filmgate.metrics.thresholds import Pairs

TIGHT = (1, 2, 3, 4, 5)
LOOSE = tuple(range(5, 61, 5))
TOLERANCES = sorted({*TIGHT, *LOOSE})
"""In seconds. A detection matches within half of one."""
THRESHOLDS = np.linspace(0, 1, 200)
NOTHING = -1.0
"""The confidence of a frame with no detection."""

# Each class has a table of counts, with a column for each threshold and these rows.
_EVENTS = 0  # the true events, all in the first column
_DETECTIONS = 1
_HITS = 2  # the first of a row for each tolerance
_SHAPE = (_HITS + len(TOLERANCES), len(THRESHOLDS))
_RECALL_POINTS = np.arange(11) / 10


def count_matches(frames: np.ndarray, classes: np.ndarray, detections: np.ndarray, frame_rate: float) -> np.ndarray:
    """One video's counts, flat, from its true events' `frames` and `classes`, and confidences [frames, classes].

    For each class they are the events, then the detections and each tolerance's hits by the highest threshold met.
    """
    counts = np.zeros((detections.shape[1], *_SHAPE), np.int64)
    for label, column in enumerate(detections.T):
        events = np.unique(frames[classes == label]).tolist()
        confidences = np.where(column >= 0, column, NOTHING)
        counts[label, _EVENTS, 0] = len(events)
        counts[label, _DETECTIONS] = _by_threshold(confidences[confidences >= 0])
        if not events:
            continue
        for row, seconds in enumerate(TOLERANCES, _HITS):
            reach = int(seconds * frame_rate / 2)
            counts[label, row] = _by_threshold(_hit_confidences(events, confidences, reach))
    return counts.ravel()


def _hit_confidences(events: list[int], confidences: np.ndarray, reach: int) -> np.ndarray:
    """In time order, each event takes the best unused detection within `reach` frames; of equals, the earliest."""
    unused = confidences.copy()
    taken = []
    for frame in events:
        near = unused[max(0, frame - reach) : frame + reach + 1]
        if not len(near):
            continue
        best = near.argmax()
        if near[best] >= 0:
            taken.append(near[best])
            near[best] = NOTHING
    return np.array(taken)


def _by_threshold(confidences: np.ndarray) -> np.ndarray:
    """[thresholds], for how many of the confidences each is the highest that they meet."""
    highest_met = np.searchsorted(THRESHOLDS, confidences, "right") - 1
    return np.bincount(highest_met, minlength=len(THRESHOLDS))


def _hit_row(seconds: int) -> int:
    return _HITS + TOLERANCES.index(seconds)


def detection_pairs(totals: np.ndarray) -> Pairs:
    """Summed counts as detections by class and confidence, each right if it is within the widest tight tolerance."""
    counts = totals.reshape(-1, *_SHAPE)
    classes, columns = np.nonzero(counts[:, _DETECTIONS])
    return Pairs(
        classes=classes,
        scores=THRESHOLDS[columns],
        hits=counts[classes, _hit_row(TIGHT[-1]), columns],
        counts=counts[classes, _DETECTIONS, columns],
        positives=counts[:, _EVENTS, 0],
    )


def detection_f1(totals: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """[rows], from summed counts [rows, cells]: the F1 of the `detection_pairs` that reach [classes] thresholds."""
    right, tags, events = _tag_counts(totals, thresholds)
    return 2 * right / np.maximum(tags + events, 1)


def detection_precision(totals: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """As `detection_f1`, but the share of those detections that are right."""
    right, tags, _ = _tag_counts(totals, thresholds)
    return right / np.maximum(tags, 1)


def _tag_counts(totals: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[rows] counts of the right tags, of all the tags, and of the true events."""
    counts = totals.reshape(len(totals), -1, *_SHAPE)
    is_tag = thresholds[:, None] <= THRESHOLDS
    tags = (counts[:, :, _DETECTIONS] * is_tag).sum(axis=(1, 2))
    right = (counts[:, :, _hit_row(TIGHT[-1])] * is_tag).sum(axis=(1, 2))
    return right, tags, counts[:, :, _EVENTS, 0].sum(axis=1)


def average_map(totals: np.ndarray, tolerances: tuple[int, ...]) -> np.ndarray:
    """[rows], from summed counts [rows, cells]: the area under 11-point mAP as a function of the tolerance.

    A class with no events counts, with an AP of 0.
    """
    counts = totals.reshape(len(totals), -1, *_SHAPE)
    wanted = [_DETECTIONS, *map(_hit_row, tolerances)]
    at_or_above = counts[:, :, wanted, ::-1].cumsum(axis=-1)[..., ::-1]
    # These broadcast to [rows, classes, tolerances, thresholds].
    detections = at_or_above[:, :, :1]
    hits = at_or_above[:, :, 1:]
    events = counts[:, :, _EVENTS, :1, None]
    recall = hits / np.maximum(events, 1)

    # Recall falls as the threshold rises, so the thresholds that reach a recall are always the first few.
    best_precision = np.maximum.accumulate(hits / np.maximum(detections, 1), axis=-1)
    thresholds_reaching = np.stack([(recall >= point).sum(axis=-1) for point in _RECALL_POINTS], axis=-1)
    point_precision = np.take_along_axis(best_precision, thresholds_reaching - 1, axis=-1)
    point_precision[thresholds_reaching == 0] = 0
    map_by_tolerance = point_precision.mean(axis=(1, 3))
    return (map_by_tolerance[:, 1:] + map_by_tolerance[:, :-1]).mean(axis=1) / 2  # the trapezoid rule


FORMULAS = {
    "average_map_tight": partial(average_map, tolerances=TIGHT),
    "average_map_loose": partial(average_map, tolerances=LOOSE),
}
