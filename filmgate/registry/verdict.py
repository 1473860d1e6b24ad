"""What the gate decided, and every number behind it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from filmgate.runtime import Document

Rule = Literal["sound", "comparable", "floor", "baseline", "better", "slice"]
CheckOutcome = Literal["passed", "failed", "too_small"]


class _Record(BaseModel):
    # A value that could not be measured is None, so that a verdict is strict JSON.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Estimate(_Record):
    """An exact value on the test videos, with a one-sided bound in each direction."""

    value: float
    interval: tuple[float, float] | None = None
    """None where there are too few videos for one."""


class Comparison(_Record):
    """Both models on one metric, or on one slice."""

    name: str
    videos: int
    candidate: Estimate
    champion: Estimate | None = None
    gain: Estimate | None = None
    """Positive where the candidate is better, whichever way the metric runs."""


class Check(_Record):
    """One rule, applied to one subject."""

    rule: Rule
    subject: str
    """The metric, the slice or the property that was checked."""
    outcome: CheckOutcome
    detail: str
    """The finding, as a sentence."""
    value: float | None = None
    interval: tuple[float, float] | None = None
    threshold: float | None = None

    @property
    def rejects(self) -> bool:
        """Too few videos in all reject the candidate; too few in one slice do not."""
        return self.outcome == "failed" or (self.outcome == "too_small" and self.rule != "slice")


class Verdict(Document):
    """Whether the candidate may replace the champion."""

    format: Literal[1] = 1
    passed: bool
    reason: str
    """One sentence that says why."""
    metric: str
    """The metric that decides."""
    videos: int
    """How many test videos were scored."""
    has_champion: bool
    checks: list[Check]
    comparisons: list[Comparison]
    """One for each metric, or none if there were no test videos."""
    slices: list[Comparison]

    @property
    def metrics(self) -> dict[str, float]:
        """The candidate's point values."""
        return {row.name: row.candidate.value for row in self.comparisons}
