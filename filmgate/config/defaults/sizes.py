"""Values that change with the number of training videos."""

import numpy as np

MANY_VIDEOS = 5000
"""From here on, models are larger. Under it, an encoder's features get a linear one."""


def by_size(videos: int, small: float, large: float) -> float:
    """`small` up to 20,000 videos, `large` from 2 million, and a line in log(videos) between them."""
    return float(np.interp(np.log10(videos), np.log10([2e4, 2e6]), [small, large]))


def width_by_size(videos: int, small: int, large: int) -> int:
    """As `by_size`, for a layer's width: a power of two, interpolated on a logarithmic scale."""
    return 2 ** round(by_size(videos, np.log2(small), np.log2(large)))


def share_by_size(videos: int, small: float, large: float = 0) -> float:
    """As `by_size`, to two decimals."""
    return round(by_size(videos, small, large), 2)
