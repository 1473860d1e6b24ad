"""A short vector for each video, whose distances from other videos' are those of their mean frames."""

from functools import cache

import numpy as np

SKETCH_WIDTH = 128


def sketch_of(frames: np.ndarray) -> np.ndarray:
    """[SKETCH_WIDTH] from frames [time, width]. Stored ledgers depend on this never changing."""
    return frames.mean(axis=0, dtype=np.float32) @ _projection(frames.shape[1])


@cache
def _projection(width: int) -> np.ndarray:
    # NumPy promises that the legacy generator's numbers stay the same.
    signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), (width, SKETCH_WIDTH))
    return signs / np.float32(np.sqrt(width))
