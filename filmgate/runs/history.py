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
class Run:
    when: datetime
    status: Literal["pushed", "rejected", "unchanged", "failed", "unfinished"]
    reason: str
    report: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.status not in ("failed", "unfinished")


def runs(registry: Registry, workdir: str | None = None) -> Iterator[Run]:
    """The latest first. By default, the work folder is the one around the registry, or else the last judged run's."""
    outcomes = registry.outcomes()[::-1]
    judged = (Run(each.created, each.status, each.verdict.reason, registry.report(each.key)) for each in outcomes)
    folders = [workdir] if workdir else [storage.parent(registry.location), *map(_workdir, outcomes[:1])]
    # A copy of a bucket's registry should not send anyone to that bucket unasked.
    near = (each for each in folders if workdir or storage.is_local(each) or not storage.is_local(registry.location))
    folder = next((each for each in near if storage.exists(storage.join(each, RUNS))), None)
    return merge(judged, _unjudged(registry, folder) if folder else (), key=lambda run: run.when, reverse=True)


def _workdir(outcome: Outcome) -> str:
    return storage.parent(storage.parent(outcome.candidate))


def _unjudged(registry: Registry, workdir: str) -> Iterator[Run]:
    files = sorted(storage.walk(storage.join(workdir, RUNS)), key=lambda file: file.modified)
    ended = {basename(storage.parent(file.uri)): file.modified for file in files}
    names = [name for name in ended if not name.startswith(TRIAL)]
    for name in sorted(names, key=ended.__getitem__, reverse=True):
        with suppress(Failure):  # a journal that cannot be read
            if run := _ending(Journal(workdir, name), datetime.fromtimestamp(ended[name], UTC), registry):
                yield run


def _ending(journal: Journal, when: datetime, registry: Registry) -> Run | None:
    snapshot = journal.snapshot()
    if snapshot and snapshot.registry != registry.location:
        return None
    if snapshot and snapshot.unchanged:
        return Run(when, "unchanged", "The data and the config were as in an earlier run.")
    if (step := journal.first_unfinished(skipped=() if snapshot and snapshot.has_clips else ["extract"])) is None:
        return None
    if failure := journal.failure(step):
        return Run(when, "failed", f"In {step}: {failure.message}")
    return Run(when, "unfinished", f"It is in {step}, or was killed there.")
