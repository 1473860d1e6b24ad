"""`filmgate registry`."""

from typing import Annotated

import typer
from tabulate import tabulate

from filmgate import storage
from filmgate.errors import Refusal
from pipeline.commands.common import DEFAULT_WORKDIR, AsJson, answer, failures

app = typer.Typer(help="Look at a model registry.", no_args_is_help=True)

Location = Annotated[str, typer.Option("--registry", metavar="DIR", help="The registry.")]


@app.command("list")
def list_versions(location: Location = f"{DEFAULT_WORKDIR}/registry", as_json: AsJson = False) -> None:
    """List the versions. The last is the champion."""
    from filmgate.registry import Registry

    with failures(as_json):
        registry = Registry(storage.resolve(location))
        if not storage.exists(registry.location):
            raise Refusal(f"There is no registry at {registry.location}")
        versions = registry.versions()
    result = {
        "champion": versions[-1].number if versions else None,
        "versions": [each.model_dump(mode="json", exclude={"format", "outcome"}) for each in versions],
    }
    rows = [
        {"version": each.number, "when (UTC)": f"{each.created:%Y-%m-%d %H:%M}", "action": each.action}
        | each.metrics
        | {"model": each.model}
        for each in versions
    ]
    answer(as_json, result, tabulate(rows, "keys", floatfmt=".4f") or "No model has been pushed yet.")
