"""The result of a run that did not fail, as the command line and the webhook tell it."""

from typing import Literal, Self

from filmgate.config import Split
from filmgate.registry import Registry
from filmgate.runs.manifests import Snapshot
from filmgate.storage.documents import Document

_ALWAYS_LISTED = ("gap", "map", "hit_at_one", "perr", "map_all")
"""The metrics that a summary always has. They are null for a model with no label head."""


class RunSummary(Document):
    """The gate's decision, the candidate's test metrics, and where its report and its model are."""

    status: Literal["pushed", "rejected", "unchanged"]
    version: int | None
    """The champion's number."""
    headline: str
    reason: str
    metrics: dict[str, float | None]
    videos: dict[Split, int]
    report: str
    model: str
    registry: str

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """The summary of the run that began with this snapshot, from what the registry has recorded."""
        registry = Registry(snapshot.registry)
        outcome = registry.outcome(snapshot.key)
        champion = registry.champion()
        assert outcome, "a run that ends well records its outcome"
        stored = registry.model(outcome.model)
        headline = outcome.status.capitalize()
        if snapshot.unchanged:
            when = f"{outcome.created:%Y-%m-%d %H:%M} UTC"
            headline = f"Unchanged since the run of {when}, whose model was {outcome.status}"
        return cls(
            status="unchanged" if snapshot.unchanged else outcome.status,
            version=champion.number if champion else None,
            headline=headline,
            reason=outcome.verdict.reason,
            metrics=dict.fromkeys(_ALWAYS_LISTED) | outcome.verdict.metrics,
            videos=outcome.videos,
            report=registry.report(outcome.key),
            model=stored.folder if stored.exists else outcome.candidate,
            registry=registry.location,
        )
