"""Class-balanced sampling, for long tails."""

import numpy as np

from filmgate.data.store import Videos


def balancing_weights(videos: Videos, power: float) -> np.ndarray:
    """[videos] weights: the count of each one's rarest class, to the minus `power`.

    A video with no label counts as one of the commonest class.
    """
    labels = videos.labels.flatten().to_numpy()
    counts = np.bincount(labels, minlength=1)
    rarest = np.full(len(videos), max(1, counts.max()), np.float64)
    np.minimum.at(rarest, videos.labels.value_parent_indices().to_numpy(), counts[labels])
    return rarest**-power


def resampled(rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many rows in the same order, each as often as its weight says, to within one (systematic resampling)."""
    ends = np.cumsum(weights[rows])
    points = (np.arange(len(rows)) + rng.random()) * (ends[-1] / len(rows))
    return rows[np.minimum(np.searchsorted(ends, points, "right"), len(rows) - 1)]
