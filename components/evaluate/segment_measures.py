"""The segment metrics, in the form that the gate compares."""

import numpy as np

from filmgate.data.video import BUCKETS, bucket_of
from filmgate.metrics.bucketed import AveragePrecision
from filmgate.metrics.resampling import Metric
from filmgate.tasks.segments.metrics import RatedLists, RatedScores

_POOLED_BINS = 512
_CLASS_BINS = 64


def segment_metrics(rated: RatedScores, video_hashes: np.ndarray) -> dict[str, Metric]:
    """`video_hashes` has the id hash of each row's video: the ratings of one video are resampled together."""
    if len(video_hashes) != len(rated):
        raise ValueError(f"got {len(video_hashes)} hashes for {len(rated)} ratings")
    buckets = bucket_of(video_hashes)
    return {name: _measure(rated, lists, buckets) for name, lists in rated.lists().items()}


def _measure(rated: RatedScores, lists: RatedLists, buckets: np.ndarray) -> Metric:
    cells = (lists.home * BUCKETS + buckets)[rated.positive]
    positives = np.bincount(cells, minlength=len(lists.starts) * BUCKETS).reshape(-1, BUCKETS)
    bins = _POOLED_BINS if len(lists.starts) == 1 else _CLASS_BINS
    rows = lists.rows
    return AveragePrecision(rated.score[rows], rated.positive[rows], buckets[rows], lists.starts, positives, bins)
