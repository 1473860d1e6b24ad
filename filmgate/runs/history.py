"""How a project's runs ended. The registry knows those that were judged, and the work folder's journals know all."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from heapq import merge
from posixpath import basename
from typing import Literal

from filmgate import storage
from filmgate.base.errors import Failure
from filmgate.registry import Outcome, Registry
from filmgate.runs.journal import RUNS, TRIAL, Journal


@dataclass(frozen=True)
class PastRun:
    """How one run ended, as `filmgate status` lists it."""

    when: datetime
    status: Literal["pushed", "rejected", "unchanged", "failed", "unfinished"]
    reason: str
    report: str | None = None

    @property
    def succeeded(self) -> bool:
        """Whether the run reached its end, whatever the gate said."""
        return self.status not in ("failed", "unfinished")


def runs(registry: Registry, workdir: str | None = None) -> Iterator[PastRun]:
    """The runs of a registry's project, the latest first.

    By default, the work folder is the one around the registry, or else the last judged run's.
    """
    outcomes = registry.outcomes()[::-1]
    judged = (
        PastRun(outcome.created, outcome.status, outcome.verdict.reason, registry.report(outcome.key))
        for outcome in outcomes
    )
    folders = [workdir] if workdir else _likely_workdirs(registry, outcomes)
    for folder in folders:
        if storage.exists(storage.join(folder, RUNS)):
            return merge(judged, _unjudged(registry, folder), key=lambda run: run.when, reverse=True)
    return judged


def _likely_workdirs(registry: Registry, latest_first: list[Outcome]) -> list[str]:
    folders = [storage.parent(registry.location)]
    if latest_first:
        models_folder = storage.parent(latest_first[0].candidate)
        folders.append(storage.parent(models_folder))
    if storage.is_local(registry.location):
        # A copy of a bucket's registry should not send anyone to that bucket unasked.
        return [folder for folder in folders if storage.is_local(folder)]
    return folders


def _unjudged(registry: Registry, workdir: str) -> Iterator[PastRun]:
    """The runs that left no outcome in the registry, the latest first."""
    files = sorted(storage.walk(storage.join(workdir, RUNS)), key=lambda file: file.modified)
    last_written = {basename(storage.parent(file.uri)): file.modified for file in files}
    names = [name for name in last_written if not name.startswith(TRIAL)]
    for name in sorted(names, key=lambda name: last_written[name], reverse=True):
        when = datetime.fromtimestamp(last_written[name], UTC)
        with suppress(Failure):  # a journal that cannot be read
            run = _from_journal(Journal(workdir, name), when, registry)
            if run:
                yield run


def _from_journal(journal: Journal, when: datetime, registry: Registry) -> PastRun | None:
    """None for a run of another registry, and for one that was judged."""
    snapshot = journal.snapshot()
    if snapshot and snapshot.registry != registry.location:
        return None
    if snapshot and snapshot.unchanged:
        return PastRun(when, "unchanged", "The data and the config were as in an earlier run.")
    step = journal.first_unfinished(snapshot)
    if step is None:
        return None
    failure = journal.failure(step)
    if failure:
        return PastRun(when, "failed", f"In {step}: {failure.message}")
    return PastRun(when, "unfinished", f"It is in {step}, or was killed there.")
