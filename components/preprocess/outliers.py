"""Finds the videos whose values are on another scale than the rest."""

import numpy as np

WILD = 20
FAR = 5
"""Videos stand apart when the largest value of each is so many times that of every video below them."""
FEWEST_VIDEOS = 10


def apart(peaks: np.ndarray, files: np.ndarray, factor: float) -> np.ndarray:
    """Which videos stand apart, from each one's largest absolute value and the number of its file.

    They are the few above a gap; or the few below it, if those make up whole files. A long tail has no such gap.
    """
    known = peaks > 0
    nobody = np.zeros(len(peaks), bool)
    sizes = np.sort(peaks[known]).astype(np.float64)
    if len(sizes) < FEWEST_VIDEOS:
        return nobody
    gaps = np.flatnonzero(sizes[1:] > factor * sizes[:-1])
    upper_gaps = gaps[gaps >= len(sizes) // 2 - 1]
    if len(upper_gaps):
        return peaks > sizes[upper_gaps[0]]
    if not len(gaps):
        return nobody
    small = known & (peaks <= sizes[gaps[-1]])
    return small & ~np.isin(files, files[known & ~small])
