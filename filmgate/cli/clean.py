"""`filmgate clean`."""

import math
import time
from typing import Annotated

import typer
from tabulate import tabulate

from filmgate import storage
from filmgate.base.console import counted
from filmgate.base.errors import InputError
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, DryRun, Workdir, answer, failures


def clean(
    workdir: Workdir = DEFAULT_WORKDIR,
    days: Annotated[float, typer.Option(min=0, help="Keep whatever a run has used within so many days.")] = 14,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove unused work that is cheap to make again, or has been superseded. The registry is never touched."""
    from filmgate.runs.housekeeping import plan_cleaning

    with failures(as_json):
        workdir = storage.resolve(workdir)
        if math.isnan(days):  # Typer's minimum lets it through
            raise InputError(f"--days: expected a number; got {days}")
        if not storage.exists(workdir):
            raise InputError(f"There is no work folder at {workdir}")
        plan = plan_cleaning(workdir, time.time(), days * 24 * 3600)
        if not dry_run:
            for item in plan.removed:
                storage.remove(item.uri)

    size = sum(item.size for item in plan.removed)
    removed_rows = [(_megabytes(item.size), item.uri) for item in plan.removed]
    kept_rows = [(_megabytes(kept.bytes), f"{kept.items:,} in {kept.kind}/", kept.reason) for kept in plan.kept]
    lines = []
    if removed_rows:
        lines.append(tabulate(removed_rows, tablefmt="plain"))
    verb = "Would remove" if dry_run else "Removed"
    lines.append(f"{verb} {counted(len(plan.removed), 'item')}, {_megabytes(size)}.")
    if kept_rows:
        lines += ["Kept:", tabulate(kept_rows, tablefmt="plain")]
    result = {"dry_run": dry_run, "removed": [item.uri for item in plan.removed], "bytes": size, "kept": plan.kept}
    answer(as_json, result, "\n".join(lines))


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
