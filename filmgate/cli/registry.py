"""`filmgate registry`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from tabulate import tabulate

from filmgate import storage
from filmgate.base.console import counted
from filmgate.base.errors import Failure, InputError
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, DryRun, answer, failures

if TYPE_CHECKING:
    from filmgate.registry import Registry, Version

DEFAULT_REGISTRY = f"{DEFAULT_WORKDIR}/registry"
NO_REASON = "No reason was given."

app = typer.Typer(help="Look at a model registry, or overrule the gate.", no_args_is_help=True)

Location = Annotated[str, typer.Option("--registry", metavar="DIR", help="The registry.")]
Reason = Annotated[str, typer.Option(help="Why, for the record.")]


@app.command("list")
def list_versions(location: Location = DEFAULT_REGISTRY, as_json: AsJson = False) -> None:
    """List the versions. The last is the champion."""
    from filmgate.registry.forgetting import erasure_notes

    with failures(as_json):
        registry = open_registry(location)
        versions = registry.versions()
        held = registry.hold()
        erased = registry.erased()
        notes = erasure_notes(registry)
    result = {
        "champion": versions[-1].number if versions else None,
        "versions": [
            version.model_dump(mode="json", exclude={"format", "outcome", "identity"}) for version in versions
        ],
        "hold": held.model_dump(mode="json", exclude={"format"}) if held else None,
        "erased": [version.number for version in versions if version.model in erased],
    }
    rows = [_row(version) for version in versions]
    text = tabulate(rows, "keys", floatfmt=".4f") or "No model has been pushed yet."
    if held:
        text += f"\nOn hold since {held.created:%Y-%m-%d %H:%M} UTC: {held.reason}"
    answer(as_json, result, "\n".join([text, *notes]))


def _row(version: "Version") -> dict[str, Any]:
    return {
        "version": version.number,
        "when (UTC)": f"{version.created:%Y-%m-%d %H:%M}",
        "action": version.action,
        **version.metrics,
        "model": version.model,
        "reason": "" if version.action == "push" else version.reason,
    }


@app.command()
def rollback(
    location: Location = DEFAULT_REGISTRY,
    to: Annotated[int | None, typer.Option(metavar="N", help="The version; by default, the one before.")] = None,
    reason: Reason = NO_REASON,
    hold: Annotated[bool, typer.Option(help="Let no run push until `release`.")] = True,
    as_json: AsJson = False,
) -> None:
    """Serve an earlier model again, as a new version."""
    from filmgate.registry import decisions

    with failures(as_json):
        registry = open_registry(location)
        version = decisions.roll_back(registry, to, _checked_reason(reason), hold)
        _announce(version, as_json, f" Runs will push nothing until {registry.command('release')}." if hold else "")


@app.command()
def promote(
    reason: Reason,
    location: Location = DEFAULT_REGISTRY,
    model: Annotated[
        str | None, typer.Option(help="A model's folder or fingerprint. Without one, the candidates are listed.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Serve a candidate whatever the gate said of it, as a new version."""
    from filmgate.registry import decisions

    with failures(as_json):
        version = decisions.promote(open_registry(location), model, _checked_reason(reason))
        _announce(version, as_json)


@app.command()
def hold(location: Location = DEFAULT_REGISTRY, reason: Reason = NO_REASON, as_json: AsJson = False) -> None:
    """Let runs train and judge, but push nothing."""
    from filmgate.registry import decisions

    with failures(as_json):
        registry = open_registry(location)
        decisions.hold(registry, _checked_reason(reason))
    answer(as_json, {"held": True}, f"Runs will push nothing until {registry.command('release')}.")


@app.command()
def release(location: Location = DEFAULT_REGISTRY, as_json: AsJson = False) -> None:
    """End a hold. A candidate that it kept back is pushed by the next run."""
    from filmgate.registry import decisions

    with failures(as_json):
        decisions.release(open_registry(location))
    answer(as_json, {"held": False}, "Runs may push again.")


@app.command()
def verify(
    location: Location = DEFAULT_REGISTRY,
    repair: Annotated[bool, typer.Option("--repair", help="First restore what another copy allows.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check every model and `serving/` against their checksums. Exits with 1 if any is damaged."""
    from filmgate.registry import publishing

    with failures(as_json):
        registry = open_registry(location)
        if repair:
            publishing.repair_all(registry)
        problems = publishing.verify(registry)
    answer(as_json, {"whole": not problems, "problems": problems}, "\n".join(problems) or "Everything is whole.")
    raise typer.Exit(Failure.status if problems else 0)


@app.command()
def prune(
    location: Location = DEFAULT_REGISTRY,
    keep: Annotated[int, typer.Option(min=1, help="How many models to keep for rollbacks, beside the champion.")] = 5,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove older models, those withdrawn long ago, and old reports."""
    from filmgate.registry import pruning

    with failures(as_json):
        removed = pruning.prune(open_registry(location), keep, dry_run)
    verb = "Would remove" if dry_run else "Removed"
    total = f"{verb} {counted(len(removed), 'item')}."
    answer(as_json, {"dry_run": dry_run, "removed": removed}, "\n".join([*removed, total]))


def open_registry(location: str) -> "Registry":
    """The registry at a location as the user gave it. Raises an `InputError` if nothing is there."""
    from filmgate.registry import Registry

    registry = Registry(storage.resolve(location))
    if not storage.exists(registry.location):
        raise InputError(f"There is no registry at {registry.location}")
    return registry


def _checked_reason(reason: str) -> str:
    """Refuses a blank reason, and escapes any bytes of the command line that were not UTF-8."""
    if not reason.strip():
        raise InputError("--reason is empty: say why, for the record")
    return reason.encode(errors="backslashreplace").decode()


def _announce(version: "Version", as_json: bool, ending: str = "") -> None:
    result = {"version": version.number, "model": version.model, "action": version.action, "reason": version.reason}
    answer(as_json, result, f"The champion is now version {version.number}, model {version.model}.{ending}")
