"""Finds video files that are the same recording in other bytes, such as a remux or a re-encode."""

import numpy as np

NEIGHBOUR = 4
RATIO = 0.3
"""A video is a near copy of its nearest if that is so much nearer than its `NEIGHBOUR`-th nearest. A fixed camera's
clips are all alike, so no fixed distance would do."""
_DISTANCES_AT_ONCE = 1 << 22


def near_copies(sketches: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows of `sketches` [videos, width] that are near copies, of which the first is among `queries`."""
    pairs = [np.zeros((2, 0), int)]
    if len(sketches) > 2 * NEIGHBOUR:
        centred = sketches.astype(np.float64) - sketches.mean(axis=0, dtype=np.float64)
        norms = np.square(centred).sum(axis=1)
        step = max(1, _DISTANCES_AT_ONCE // len(sketches))
        for start in range(0, len(queries), step):
            rows = queries[start : start + step]
            squared = np.maximum(norms[rows, None] + norms - 2 * centred[rows] @ centred.T, 0)
            squared[np.arange(len(rows)), rows] = np.inf
            usual = np.partition(squared, NEIGHBOUR - 1, axis=1)[:, NEIGHBOUR - 1, None]
            near_rows, others = np.nonzero(squared < RATIO**2 * usual)
            pairs.append(np.stack([rows[near_rows], others]))
    firsts, seconds = np.concatenate(pairs, axis=1)
    return firsts, seconds
