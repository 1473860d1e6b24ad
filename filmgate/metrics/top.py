"""Each video's best classes."""

import numpy as np

# Rows are taken a block at a time, so that every pass after the first finds them in the CPU's cache.
_BLOCK_SCORES = 1 << 18


def top_classes(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k best classes of each row of an [N, C] array, and their scores, each [N, min(k, C)].

    The best comes first, and the lower class id wins a tie. A score that is not finite becomes -inf.
    """
    if k < 1:
        raise ValueError(f"top_k must be at least 1, got {k}")
    if scores.ndim != 2 or scores.shape[1] == 0:
        raise ValueError(f"scores must have shape [videos, classes], got {scores.shape}")
    k = min(k, scores.shape[1])
    classes = np.empty((len(scores), k), np.int32)
    best = np.empty((len(scores), k), np.result_type(scores.dtype, np.float32))
    step = max(1, _BLOCK_SCORES // scores.shape[1])
    for start in range(0, len(scores), step):
        rows = slice(start, start + step)
        block = np.ascontiguousarray(scores[rows], best.dtype)
        classes[rows], best[rows] = _top_of_block(block, k)
    return classes, best


def all_finite(scores: np.ndarray) -> bool:
    """Like `isfinite(scores).all()`, with no temporary array."""
    return bool(np.isfinite(scores.min(initial=0)) and np.isfinite(scores.max(initial=0)))


def _top_of_block(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    if not all_finite(scores):
        scores = np.where(np.isfinite(scores), scores, -np.inf)
    # Finding the k-th score and comparing with it is faster than argpartition, which breaks ties at random.
    kth_score = np.partition(scores, -k, axis=1)[:, -k, None]
    chosen = scores >= kth_score
    if np.count_nonzero(chosen) > k * len(scores):
        _drop_late_ties(chosen, scores == kth_score, k)
    flat_places = np.flatnonzero(chosen).reshape(-1, k)
    best_first = np.argsort(-scores.take(flat_places), axis=1, kind="stable")
    flat_places = np.take_along_axis(flat_places, best_first, axis=1)
    return flat_places % scores.shape[1], scores.take(flat_places)


def _drop_late_ties(chosen: np.ndarray, tied: np.ndarray, k: int) -> None:
    """Leaves k classes chosen in each row, by dropping the highest ids among those tied with the k-th score."""
    for row, ties in zip(chosen, tied, strict=True):
        extra = np.count_nonzero(row) - k
        if extra:
            first_dropped = ties.nonzero()[0][-extra]
            row[first_dropped:] ^= ties[first_dropped:]
