"""`filmgate doctor`."""

from typing import Any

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
        workdir = storage.resolve(workdir)
        if target == "vertex" or any((endpoint, namespace, project, region)):
            connect = connector(target, endpoint, namespace, project, region)
            examiner = Doctor(settings, workdir, placement_for(settings, target), lambda: connect().check())
        else:
            examiner = Doctor(settings, workdir)
        findings = examiner.findings()

    failed = [finding for finding in findings if finding.outcome == "failed"]
    result: dict[str, Any] = {"ok": not failed, "checks": findings}
    if failed:
        result["error"] = "\n".join(f"{finding.check}: {finding.detail}" for finding in failed)
    rows = [(finding.outcome, finding.check, finding.detail) for finding in findings]
    answer(as_json, result, tabulate(rows, tablefmt="plain"))
    if failed:
        raise typer.Exit(InputError.status)
