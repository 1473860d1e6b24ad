"""`filmgate status`."""

import math
import textwrap
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Annotated

import typer
from tabulate import tabulate

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.cli.common import AsJson, answer, failures, metric_line
from filmgate.cli.registry import DEFAULT_REGISTRY, Location, open_registry

SHOWN_RUNS = 5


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
    from filmgate.runs.history import runs

    with failures(as_json):
        if within is not None and not 0 <= within < math.inf:
            raise InputError(f"--within: expected hours; got {within}")
        registry, folder, now = open_registry(location), workdir and storage.resolve(workdir), datetime.now(UTC)
        champion, hold, latest = registry.champion(), registry.hold(), list(islice(runs(registry, folder), SHOWN_RUNS))
        damage = registry.model(champion.model).damage() if champion else []
        recent = takewhile(lambda run: (now - run.when).total_seconds() <= 3600 * (within or 0), runs(registry, folder))
        fresh = None if within is None else any(run.succeeded for run in recent)

    lines = ["Nothing is in service."]
    if champion:
        since = f"{champion.created:%Y-%m-%d %H:%M} UTC"
        lines = [
            f"Version {champion.number} is in service, since its {champion.action} at {since}.",
            f"  why    {champion.reason}",
            f"  test   {metric_line(champion.metrics)}",
            f"  model  {registry.model(champion.model).folder}",
        ]
        lines += [f"{registry.model(champion.model).describe(damage)}."] if damage else []
    lines += [f"On hold since {hold.created:%Y-%m-%d %H:%M} UTC: {hold.reason}"] if hold else []
    rows = [(f"{run.when:%Y-%m-%d %H:%M}", run.status, textwrap.shorten(run.reason, 240)) for run in latest]
    lines += ["", tabulate(rows, ("last runs (UTC)", "ended", "why"), maxcolwidths=[None, None, 80])] if rows else []
    lines += [f"Latest report: {run.report}" for run in latest if run.report][:1]
    lines += [] if fresh is None else [f"{'A' if fresh else 'No'} run has succeeded within {within:g} hours."]
    result = {
        "version": champion.number if champion else None,
        "champion": champion and champion.model_dump(include={"model", "action", "reason", "metrics", "created"}),
        "damaged": damage,
        "hold": hold and hold.model_dump(exclude={"format"}),
        "runs": latest,
        "succeeded_within": fresh,
    }
    answer(as_json, result, "\n".join(lines))
    raise typer.Exit(Failure.status if fresh is False else 0)
