"""Fits a measure of how alike two videos are, under which those with the same labels are close."""

import numpy as np
from scipy import linalg, sparse

KEY_WIDTH = 256
PRIOR_VIDEOS = 5
"""A class's mean is drawn to the centre as if by so many more videos there."""
RIDGE = 0.05
"""The share of the mean variance that is added to each axis's, so that faint ones are not blown up."""
EMPHASIS = 0.35
"""An axis is weighted by this power of the share of its variance that the classes explain."""
SAMPLE = 2000
CLOSEST = 5
"""A key's handicap is measured on its so many closest among a `SAMPLE` of the keys."""


def discriminant_axes(centred: np.ndarray, label_ids: np.ndarray) -> np.ndarray:
    """[width, axes] a projection of `centred` [videos, width] on the axes along which the classes' means differ most.

    It is linear discriminant analysis, in which a video counts for each of its `label_ids` [videos, n], padded with -1.
    """
    videos, width = centred.shape
    owners, places = np.nonzero(label_ids >= 0)
    classes, class_numbers = np.unique(label_ids[owners, places], return_inverse=True)
    members = sparse.csr_array((np.ones(len(owners), np.float32), (class_numbers, owners)), (len(classes), videos))
    weighted_means = (members @ centred) / np.sqrt(members.sum(axis=1) + PRIOR_VIDEOS)[:, None]
    between = weighted_means.T @ weighted_means / videos
    total = centred.T @ centred / videos
    total += (RIDGE * np.trace(total) / width + 1e-12) * np.eye(width)

    count = min(KEY_WIDTH, width, len(classes))
    # The ridge keeps the problem well enough conditioned for float32.
    explained, axes = linalg.eigh(between, total, subset_by_index=(width - count, width - 1))
    return axes * np.maximum(explained, 0) ** EMPHASIS


def handicaps(keys: np.ndarray) -> np.ndarray:
    """[videos] half of each key's mean cosine to its closest others, for unit `keys` [videos, width].

    Without it, a key in a crowd would be among every video's likest. After the cross-domain similarity local scaling
    of Conneau et al., "Word Translation Without Parallel Data", 2018.
    """
    sample = np.linspace(0, len(keys) - 1, min(SAMPLE, len(keys))).astype(int)
    closest = min(CLOSEST, len(sample))
    means = []
    for rows in np.split(np.arange(len(keys)), range(SAMPLE, len(keys), SAMPLE)):
        cosines = keys[rows] @ keys[sample].T
        cosines[rows[:, None] == sample] = -1
        means.append(np.partition(cosines, -closest, axis=1)[:, -closest:].mean(axis=1))
    return np.concatenate(means) / 2
