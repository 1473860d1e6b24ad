"""The documents that a registry holds."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from filmgate.config import Split
from filmgate.registry.verdict import Verdict
from filmgate.runtime import Document


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Outcome(Document):
    """How the run on some data and config ended."""

    format: int = 2
    key: str
    model: str
    """The candidate's fingerprint."""
    candidate: str
    """The candidate's folder in the run's work folder."""
    verdict: Verdict
    videos: dict[Split, int]
    rekeyed: bool = False
    """Whether an outcome of format 1 has been filed again under today's kind of key."""
    created: datetime = Field(default_factory=_now)

    @property
    def status(self) -> Literal["pushed", "rejected"]:
        return "pushed" if self.verdict.passed else "rejected"


class Version(Document):
    format: int = 2
    number: int
    model: str
    action: Literal["push", "rollback", "promote"] = "push"
    reason: str
    metrics: dict[str, float]
    outcome: Outcome | None = None
    identity: list[str] = Field(default_factory=list)
    """The model's, kept here since it must outlast the model."""
    created: datetime = Field(default_factory=_now)


class Hold(Document):
    """While a registry has one, runs train and judge but push nothing."""

    reason: str
    created: datetime = Field(default_factory=_now)


class Defaults(Document):
    """The generation of defaults that a project began with."""

    generation: int


class Shares(Document):
    """The shares of id hashes that a project holds out. Its first run fixes them."""

    validate_fraction: float
    test_fraction: float
