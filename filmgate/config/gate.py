"""The rules that a candidate must meet to replace the champion."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from filmgate.config.section import Section, not_boolean


class DriftConfig(Section):
    """How far new training videos may be from the champion's, beyond what chance explains."""

    action: Literal["warn", "stop", "ignore"] = "warn"
    """What a drift does. `stop` ends the run before training."""
    labels: float = Field(0.2, ge=0)
    """The share of the labels that may have moved to other classes."""
    features: float = Field(0.25, ge=0)
    """How far the feature means may move, in standard deviations (root mean square)."""
    length: float = Field(0.25, ge=0)
    """The share by which the mean video length may change."""


class GateConfig(Section):
    """When a candidate is pushed."""

    metric: str = "gap"
    """The metric on which the candidate must beat the champion. With no label head, the default is the main metric
    of the first output. [The gate](gate.md) lists them."""

    min: dict[str, Annotated[float, BeforeValidator(not_boolean)]] = {}
    """Floors that the candidate must reach on the test videos, such as `{gap: 0.7}`. Where lower is better, a
    ceiling."""

    min_gain: float = 0.0
    """The gain over the champion that must be [shown](gate.md#the-paired-test). A negative value means
    "not worse by more than this"."""

    growth_tolerance: float = Field(0.02, ge=0, le=1)
    """How far a candidate may be shown to fall after an [ordered change](gate.md#changes-that-you-order), or on the
    champion's own classes when it adds some. On a metric with a unit, it is a share of the champion's value."""

    slice_tolerance: float = Field(0.02, ge=0, le=1)
    """How far GAP may fall on one slice of the classes. A larger fall, shown with confidence, rejects the
    candidate."""

    max_videos: int = Field(2_000_000, ge=1)
    """The most test videos to score. They are chosen by id hash, so they change little between runs."""

    min_slice_videos: int = Field(50, ge=10)
    """A slice with fewer test videos than this is reported as too small to tell, and rejects nothing."""

    replicates: int = Field(1000, ge=100, le=100_000)
    """How many times the test videos are resampled for the intervals."""

    seed: int = Field(0, ge=0)
    """Seeds the resampling."""

    nights: int = Field(1, ge=1, le=10_000)
    """No attempt against a champion takes more than this part of the 5% risk, which leaves more for
    [later nights](gate.md#many-nights)."""

    min_videos: int = Field(1, ge=1)
    """The fewest test videos on which a champion may be replaced. The paired test itself holds at any size."""

    drift: DriftConfig = DriftConfig()
