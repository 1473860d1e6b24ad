"""Finds video files that are the same recording in other bytes, such as a remux or a re-encode."""

import numpy as np

NEIGHBOUR = 4
RATIO = 0.3
"""A near copy's picture is at most so far away, beside that of the `NEIGHBOUR`-th nearest video. A fixed camera's
clips are all alike, so no fixed distance would do."""
SECONDS = 0.15
"""How far a near copy's length may differ."""
_DISTANCES_AT_ONCE = 1 << 22


def near_copies(sketches: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows of `sketches` [videos, SKETCH_WIDTH] that are near copies, the first of each among `queries`."""
    pairs = [np.zeros((2, 0), int)]
    if len(sketches) > 2 * NEIGHBOUR:
        pictures = sketches[:, :-1].astype(np.float64)
        seconds = sketches[:, -1]
        norms = np.square(pictures).sum(axis=1)
        step = max(1, _DISTANCES_AT_ONCE // len(sketches))
        for start in range(0, len(queries), step):
            rows = queries[start : start + step]
            # Rounded, so that equal pictures are exactly as near as each other.
            squared = np.round(norms[rows, None] + norms - 2 * pictures[rows] @ pictures.T, 9)
            squared[np.arange(len(rows)), rows] = np.inf
            usual = np.partition(squared, NEIGHBOUR - 1, axis=1)[:, NEIGHBOUR - 1, None]
            is_as_long = np.abs(seconds[rows, None] - seconds) <= SECONDS
            near_rows, others = np.nonzero(is_as_long & (squared < RATIO**2 * usual))
            pairs.append(np.stack([rows[near_rows], others]))
    firsts, others = np.concatenate(pairs, axis=1)
    return firsts, others
