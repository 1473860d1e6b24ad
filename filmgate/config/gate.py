"""The rules that a candidate must meet to replace the champion."""

from typing import Annotated, Literal

from pydantic import Field

from filmgate.config.section import Section

Metric = Literal["gap", "map", "hit_at_one", "perr"]


class GateConfig(Section):
    """When a candidate is pushed."""

    metric: Metric = "gap"
    """The metric on which the candidate must beat the champion."""

    min: dict[Metric, Annotated[float, Field(ge=0, le=1)]] = {}
    """Floors that the candidate must reach on the test videos, such as `{gap: 0.7}`."""

    min_gain: float = Field(0.0, gt=-1, lt=1)
    """The gain over the champion that must be shown with 95% confidence. A negative value means
    "not worse by more than this"."""

    slice_tolerance: float = Field(0.02, ge=0, le=1)
    """How far GAP may fall on one slice of the classes. A larger fall, shown with confidence, rejects the
    candidate."""

    max_videos: int = Field(2_000_000, ge=1)
    """The most test videos to score. They are chosen by id hash, so they change little between runs."""

    min_videos: int = Field(100, ge=10)
    """With fewer test videos than this, a candidate cannot be told from the champion, and is rejected."""

    min_slice_videos: int = Field(50, ge=10)
    """A slice with fewer test videos than this is reported as too small to tell, and rejects nothing."""

    replicates: int = Field(1000, ge=100, le=100_000)
    """How many times the test videos are resampled for the intervals."""

    seed: int = Field(0, ge=0)
    """Seeds the resampling."""
