"""`filmgate registry`."""

from typing import TYPE_CHECKING, Annotated

import typer
from tabulate import tabulate

from filmgate import storage
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, answer, failures
from filmgate.runtime import InputError

if TYPE_CHECKING:
    from filmgate.registry import Registry, Version

DEFAULT_REGISTRY = f"{DEFAULT_WORKDIR}/registry"

app = typer.Typer(help="Look at a model registry, or overrule the gate.", no_args_is_help=True)

Location = Annotated[str, typer.Option("--registry", metavar="DIR", help="The registry.")]
Reason = Annotated[str, typer.Option(help="Why, for the record.")]


@app.command("list")
def list_versions(location: Location = DEFAULT_REGISTRY, as_json: AsJson = False) -> None:
    """List the versions. The last is the champion."""
    with failures(as_json):
        versions = _open(location).versions()
    result = {
        "champion": versions[-1].number if versions else None,
        "versions": [each.model_dump(mode="json", exclude={"format", "outcome"}) for each in versions],
    }
    rows = [
        {"version": each.number, "when (UTC)": f"{each.created:%Y-%m-%d %H:%M}", "action": each.action}
        | each.metrics
        | {"model": each.model, "reason": "" if each.action == "push" else each.reason}
        for each in versions
    ]
    answer(as_json, result, tabulate(rows, "keys", floatfmt=".4f") or "No model has been pushed yet.")


@app.command()
def rollback(
    location: Location = DEFAULT_REGISTRY,
    to: Annotated[int | None, typer.Option(metavar="N", help="The version; by default, the one before.")] = None,
    reason: Reason = "No reason was given.",
    as_json: AsJson = False,
) -> None:
    """Serve an earlier model again, as a new version."""
    from filmgate.registry import decisions

    with failures(as_json):
        _announce(decisions.roll_back(_open(location), to, _stated(reason)), as_json)


@app.command()
def promote(
    reason: Reason,
    location: Location = DEFAULT_REGISTRY,
    model: Annotated[
        str | None, typer.Option(help="A model's folder or fingerprint; by default, the last one rejected.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Serve a candidate whatever the gate said of it, as a new version."""
    from filmgate.registry import decisions

    with failures(as_json):
        _announce(decisions.promote(_open(location), model, _stated(reason)), as_json)


def _open(location: str) -> "Registry":
    from filmgate.registry import Registry

    registry = Registry(storage.resolve(location))
    if not storage.exists(registry.location):
        raise InputError(f"There is no registry at {registry.location}")
    return registry


def _stated(reason: str) -> str:
    if not reason.strip():
        raise InputError("--reason is empty: say why, for the record")
    return reason.encode(errors="backslashreplace").decode()


def _announce(version: "Version", as_json: bool) -> None:
    result = {"version": version.number, "model": version.model, "action": version.action, "reason": version.reason}
    answer(as_json, result, f"The champion is now version {version.number}, model {version.model}.")
