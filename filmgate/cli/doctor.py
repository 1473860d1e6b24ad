"""`filmgate doctor`."""

from functools import partial

import typer
from tabulate import tabulate

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.cli.cluster import Endpoint, Namespace, Project, Region, TargetOption, connector, placement_for
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, ConfigFile, Overrides, Workdir, answer, failures
from filmgate.config import load_config


def doctor(
    config: ConfigFile,
    workdir: Workdir = DEFAULT_WORKDIR,
    overrides: Overrides = None,
    target: TargetOption = "kubeflow",
    endpoint: Endpoint = None,
    namespace: Namespace = None,
    project: Project = None,
    region: Region = None,
    as_json: AsJson = False,
) -> None:
    """Check what a run needs: on this machine or, given an endpoint or a target, on a cluster."""
    from filmgate.cli.diagnosis import Doctor

    with failures(as_json):
        settings = load_config(config, overrides or ())
        examine = partial(Doctor, settings, storage.resolve(workdir))
        if target == "vertex" or any((endpoint, namespace, project, region)):
            connect = connector(target, endpoint, namespace, project, region)
            findings = examine(placement_for(settings, target), lambda: connect().check()).findings()
        else:
            findings = examine().findings()
    failed = [each for each in findings if each.outcome == "failed"]
    error = {"error": "\n".join(f"{each.check}: {each.detail}" for each in failed)} if failed else {}
    table = tabulate([(each.outcome, each.check, each.detail) for each in findings], tablefmt="plain")
    answer(as_json, {"ok": not failed, "checks": findings, **error}, table)
    if failed:
        raise typer.Exit(InputError.status)
