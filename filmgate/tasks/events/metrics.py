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

_EVENTS, _DETECTIONS, _HITS = range(3)
_SHAPE = (_HITS + len(TOLERANCES), len(THRESHOLDS))


def count_matches(frames: np.ndarray, classes: np.ndarray, detections: np.ndarray, frame_rate: float) -> np.ndarray:
    """One video's counts, flat, from its true events and the confidence of `detections` [frames, classes].

    For each class they are the events, then the detections and each tolerance's hits by the highest threshold met.
    """
    counts = np.zeros((detections.shape[1], *_SHAPE), np.int64)
    for label, confidences in enumerate(detections.T):
        events = np.unique(frames[classes == label]).tolist()
        counts[label, _EVENTS, 0] = len(events)
        found = np.where(confidences >= 0, confidences, NOTHING)
        counts[label, _DETECTIONS] = _by_threshold(found[found >= 0])
        for row, seconds in enumerate(TOLERANCES if events else (), _HITS):
            counts[label, row] = _by_threshold(_hits(events, found.copy(), int(seconds * frame_rate / 2)))
    return counts.ravel()


def _hits(events: list[int], unused: np.ndarray, reach: int) -> np.ndarray:
    """In time order, each event takes the best unused detection within reach; of equals, the earliest."""
    taken = []
    for frame in events:
        near = unused[max(0, frame - reach) : frame + reach + 1]
        if len(near) and near[best := near.argmax()] >= 0:
            taken.append(near[best])
            near[best] = NOTHING
    return np.array(taken)


def _by_threshold(confidences: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(THRESHOLDS, confidences, "right") - 1, minlength=len(THRESHOLDS))


def detection_pairs(totals: np.ndarray) -> Pairs:
    """Summed counts as detections by class and confidence, each right if it is within the widest tight tolerance."""
    counts = totals.reshape(-1, *_SHAPE)
    classes, bins = np.nonzero(detections := counts[:, _DETECTIONS])
    hits = counts[classes, _HITS + TOLERANCES.index(TIGHT[-1]), bins]
    return Pairs(classes, THRESHOLDS[bins], hits, detections[classes, bins], counts[:, _EVENTS, 0])


def average_map(totals: np.ndarray, tolerances: tuple[int, ...]) -> np.ndarray:
    """[rows], from summed counts [rows, cells]. A class with no events counts, with an AP of 0."""
    counts = totals.reshape(len(totals), -1, *_SHAPE)
    rows = [_DETECTIONS, *(_HITS + TOLERANCES.index(seconds) for seconds in tolerances)]
    passing = counts[:, :, rows, ::-1].cumsum(axis=-1)[..., ::-1]
    detections, hits = passing[:, :, :1], passing[:, :, 1:]
    recall = hits / np.maximum(counts[:, :, _EVENTS, :1, None], 1)
    # Recall falls as the threshold rises, so the thresholds that reach a recall are always the first few.
    best = np.maximum.accumulate(hits / np.maximum(detections, 1), axis=-1)
    reaching = np.stack([(recall >= point).sum(axis=-1) for point in np.arange(11) / 10], axis=-1)
    curve = (np.take_along_axis(best, reaching - 1, axis=-1) * (reaching > 0)).mean(axis=(1, 3))
    return (curve[:, 1:] + curve[:, :-1]).mean(axis=1) / 2


FORMULAS = {
    "average_map_tight": partial(average_map, tolerances=TIGHT),
    "average_map_loose": partial(average_map, tolerances=LOOSE),
}
