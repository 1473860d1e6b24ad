"""`filmgate clean`."""

import time
from typing import Annotated

import typer
from tabulate import tabulate

from filmgate import storage
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, DryRun, Workdir, answer, failures
from filmgate.runtime import InputError, counted


def clean(
    workdir: Workdir = DEFAULT_WORKDIR,
    days: Annotated[float, typer.Option(min=0, help="Keep whatever a run has used within so many days.")] = 14,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove the work that no run has used for a while. The registry is never touched."""
    from filmgate.runtime.housekeeping import unused

    with failures(as_json):
        workdir = storage.resolve(workdir)
        if not days >= 0:
            raise InputError(f"--days: expected a number; got {days}")
        if not storage.exists(workdir):
            raise InputError(f"There is no work folder at {workdir}")
        items = unused(workdir, time.time(), days * 24 * 3600)
        if not dry_run:
            for item in items:
                storage.remove(item.uri)
    size = sum(item.size for item in items)
    listing = tabulate([(f"{item.size / 1e6:,.1f} MB", item.uri) for item in items], tablefmt="plain")
    total = f"{'Would remove' if dry_run else 'Removed'} {counted(len(items), 'item')}, {size / 1e6:,.1f} MB."
    result = {"dry_run": dry_run, "removed": [item.uri for item in items], "bytes": size}
    answer(as_json, result, f"{listing}\n{total}".strip())
