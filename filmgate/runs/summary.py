"""The result of a run that did not fail, as the command line and the webhook tell it."""

from typing import Literal, Self

from filmgate.config import Split
from filmgate.registry import Outcome, Registry, Verdict, Version
from filmgate.runs.manifests import Snapshot
from filmgate.storage.documents import Document

_ALWAYS_LISTED = ("gap", "map", "hit_at_one", "perr", "map_all")
"""The metrics that a summary always has. They are null for a model with no label head."""
_WHY_NOT = {
    "sound": "The model is faulty.",
    "comparable": "It cannot stand in for the model that was in service.",
    "floor": "It scores under a floor that gate.min sets.",
    "baseline": "The test videos do not show that it does better than guessing.",
    "better": "The test videos do not show that it should replace the model that was in service.",
    "slice": "It is worse on some of the classes than the model that was in service.",
    "addition": "What it adds does not work yet.",
    "withdrawn": "The same model was rolled back before.",
    "hold": "The registry was on hold.",
}


def plain_reason(verdict: Verdict) -> str:
    """Why a model shipped or did not, in a sentence with no figures."""
    if not verdict.passed:
        failed = [check for check in verdict.checks if check.rejects]
        if not failed:
            return "It did not pass the gate."
        is_about_tags = failed[0].subject.rpartition("/")[2].startswith("tag_")
        return "The tags that its thresholds give are not good enough." if is_about_tags else _WHY_NOT[failed[0].rule]
    if verdict.has_champion:
        return "It passed every check, and replaced the model that was in service."
    return "It is the first model, and it does clearly better than guessing."


class RunSummary(Document):
    """The gate's decision, the candidate's test metrics, and where its report and its model are."""

    status: Literal["pushed", "rejected", "unchanged"]
    version: int | None
    """The champion's number."""
    headline: str
    reason: str
    findings: list[str]
    """What the candidate got right and wrong, in plain sentences."""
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
        return cls(
            status="unchanged" if snapshot.unchanged else outcome.status,
            version=champion.number if champion else None,
            headline=_headline(outcome, champion, snapshot.unchanged),
            reason=outcome.verdict.reason,
            findings=outcome.verdict.findings,
            metrics=dict.fromkeys(_ALWAYS_LISTED) | outcome.verdict.metrics,
            videos=outcome.videos,
            report=registry.report(outcome.key),
            model=stored.folder if stored.exists else outcome.candidate,
            registry=registry.location,
        )


def _headline(outcome: Outcome, champion: Version | None, is_unchanged: bool) -> str:
    """What happened and why, with no last full stop."""
    if not is_unchanged:
        shipped = "Shipped" if outcome.verdict.passed else "Not shipped"
        return f"{shipped}. {plain_reason(outcome.verdict).removesuffix('.')}"
    if champion and champion.model == outcome.model:
        fate = "is in service"
    elif outcome.verdict.passed:
        fate = "was shipped, and has since been replaced"
    else:
        fate = "was not shipped"
    return f"Unchanged since the run of {outcome.created:%Y-%m-%d %H:%M} UTC, whose model {fate}"
