"""`filmgate status`."""

import math
import textwrap
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer
from tabulate import tabulate

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.cli.common import AsJson, answer, failures, metric_line
from filmgate.cli.registry import DEFAULT_REGISTRY, Location, open_registry

if TYPE_CHECKING:
    from filmgate.registry import Registry, Version
    from filmgate.runs.history import PastRun

SHOWN_RUNS = 5
_CHAMPION_FIELDS = {"model", "action", "reason", "metrics", "created"}


def status(
    location: Location = DEFAULT_REGISTRY,
    within: Annotated[
        float | None, typer.Option(metavar="HOURS", help="Exit with 1 unless a run has succeeded within this time.")
    ] = None,
    workdir: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where failed runs are recorded. By default, the last run's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what is in service, since when, and how the last runs ended."""
    from filmgate.registry.forgetting import erasure_notes
    from filmgate.runs.history import runs

    with failures(as_json):
        if within is not None and not 0 <= within < math.inf:
            raise InputError(f"--within: expected hours; got {within}")
        registry = open_registry(location)
        if workdir:
            workdir = storage.resolve(workdir)
        champion = registry.champion()
        hold = registry.hold()
        erasures = erasure_notes(registry)
        latest = list(islice(runs(registry, workdir), SHOWN_RUNS))
        damage = registry.model(champion.model).damage() if champion else []
        succeeded = None if within is None else _succeeded_within(runs(registry, workdir), within)

    lines = _champion_lines(registry, champion, damage) if champion else ["Nothing is in service."]
    if hold:
        lines.append(f"On hold since {hold.created:%Y-%m-%d %H:%M} UTC: {hold.reason}")
    lines += erasures
    if latest:
        lines += _run_lines(latest)
    if within is not None:
        lines.append(f"{'A' if succeeded else 'No'} run has succeeded within {within:g} hours.")
    result = {
        "version": champion.number if champion else None,
        "champion": champion.model_dump(include=_CHAMPION_FIELDS) if champion else None,
        "damaged": damage,
        "hold": hold.model_dump(exclude={"format"}) if hold else None,
        "runs": latest,
        "succeeded_within": succeeded,
    }
    answer(as_json, result, "\n".join(lines))
    raise typer.Exit(Failure.status if succeeded is False else 0)


def _succeeded_within(latest_first: Iterable["PastRun"], hours: float) -> bool:
    now = datetime.now(UTC)
    for run in latest_first:
        if (now - run.when).total_seconds() > 3600 * hours:
            break
        if run.succeeded:
            return True
    return False


def _champion_lines(registry: "Registry", champion: "Version", damage: list[str]) -> list[str]:
    model = registry.model(champion.model)
    since = f"{champion.created:%Y-%m-%d %H:%M} UTC"
    findings = champion.outcome.verdict.findings if champion.outcome else []
    lines = [
        f"Version {champion.number} is in service, since its {champion.action} at {since}.",
        f"  why    {champion.reason}",
        f"  test   {metric_line(champion.metrics)}",
        *(f"         {finding}" for finding in findings),
        f"  model  {model.folder}",
    ]
    if damage:
        lines.append(f"{model.describe(damage)}.")
    return lines


def _run_lines(latest_first: list["PastRun"]) -> list[str]:
    rows = [(f"{run.when:%Y-%m-%d %H:%M}", run.status, textwrap.shorten(run.reason, 240)) for run in latest_first]
    lines = ["", tabulate(rows, ("last runs (UTC)", "ended", "why"), maxcolwidths=[None, None, 80])]
    reports = [run.report for run in latest_first if run.report]
    if reports:
        lines.append(f"Latest report: {reports[0]}")
    return lines
