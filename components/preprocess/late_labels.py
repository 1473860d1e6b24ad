"""Finds timed labels that lie past the end of their videos, as when frame numbers were taken for seconds."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.config import LABELS
from filmgate.data.listing import Listing

GRACE_SECONDS = 2
GRACE_SHARE = 0.25
"""Labellers overshoot. A label that starts in time may end this much later, and those seconds more."""


class LateLabels:
    """Is shown one shard after another, and keeps how far each video's labels reach."""

    def __init__(self) -> None:
        self._reaches: list[float] = []
        self._late = 0

    @property
    def fitting_rate(self) -> float | None:
        """If most videos have late labels, the fewest frames a second at which all the times would fit."""
        if 2 * self._late <= len(self._reaches):
            return None
        return float(np.ceil(10 * max(self._reaches)) / 10)

    def faults(self, listing: Listing, facts: pa.Table, checks_arrays: bool) -> Iterator[tuple[int, str]]:
        """Each late video's row in the listing, with what is wrong. `facts` has a row for each video."""
        rows = listing.annotations
        is_timed = pc.and_(rows["start"].is_valid(), rows["rating"].is_null())
        rows = rows.filter(pc.and_(is_timed, pc.equal(rows["output"], LABELS)))
        if not len(rows):
            return
        seconds = (facts["frames"].to_numpy() / facts["frame_rate"].to_numpy()).tolist()
        is_clip = pc.not_equal(listing.catalogue["clip"], "").to_pylist()
        latest = rows.group_by("video", use_threads=False).aggregate([("start", "max"), ("end", "max")]).to_pydict()
        for video, start, end in zip(latest["video"], latest["start_max"], latest["end_max"], strict=True):
            length = seconds[video]
            if np.isnan(length) or not (is_clip[video] or checks_arrays):
                continue
            self._reaches.append(end / length)
            if start > length or end > (1 + GRACE_SHARE) * length + GRACE_SECONDS:
                self._late += 1
                yield video, _describe(end, length, is_clip[video])


def _describe(end: float, length: float, is_clip: bool) -> str:
    rate = f"{end / length:.3g} a second or more"
    fault = f"a label runs to {end:g} s, and the video ends at {length:g} s"
    if is_clip:
        return f"{fault}. If the times are frame numbers, set data.times to `frames`, or to their own rate ({rate})"
    return f"{fault}. Set data.records.frame_rate to the array's. If the times are frame numbers, set data.times"
