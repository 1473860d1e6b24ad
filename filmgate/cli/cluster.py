"""`filmgate compile`, `submit` and `schedule`."""

import os
import re
from typing import TYPE_CHECKING, Annotated

import typer

from filmgate import storage
from filmgate.cli.common import AsJson, ConfigFile, OptionalConfig, Overrides, answer, failures
from filmgate.config import load_config
from filmgate.pipeline.cron import with_seconds
from filmgate.runtime import Failure, InputError
from filmgate.runtime.placement import Placement

if TYPE_CHECKING:
    from filmgate.pipeline.remote import RunRequest, Server

TOKEN = "FILMGATE_KFP_TOKEN"

Endpoint = Annotated[str, typer.Option(metavar="URL", help=f"The Pipelines server. ${TOKEN} may hold a bearer token.")]
Image = Annotated[str, typer.Option(help="filmgate's image, where the cluster can pull it.")]
CloudWorkdir = Annotated[str, typer.Option(metavar="gs://…", help="Where work is kept between runs.")]
Experiment = Annotated[str, typer.Option(help="The experiment, which is made if need be.")]
Namespace = Annotated[str | None, typer.Option(help="The profile, on a multi-user server.")]
ServiceAccount = Annotated[str | None, typer.Option(help="The Kubernetes account that runs the steps.")]


def compile_pipeline(
    output: Annotated[str, typer.Option(metavar="FILE", help="Where to write the pipeline.")] = "pipeline.yaml",
    config: OptionalConfig = None,
    image: Annotated[str | None, typer.Option(help="The default of the pipeline's `image` parameter.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the pipeline for Kubeflow, with the config's hardware compiled in."""
    with failures(as_json):
        placement = Placement.of(load_config(config)) if config else Placement()
        from filmgate.pipeline.graph import DEFAULT_IMAGE, compile_to_yaml

        output = storage.resolve(output)
        storage.write_bytes(output, compile_to_yaml(placement, image or DEFAULT_IMAGE))
    answer(as_json, {"output": output}, f"Wrote {output}")


def submit(
    config: ConfigFile,
    endpoint: Endpoint,
    image: Image,
    workdir: CloudWorkdir,
    overrides: Overrides = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the run, and fail unless it succeeds.")] = False,
    name: Annotated[str, typer.Option(help="The run's name.")] = "filmgate",
    experiment: Experiment = "filmgate",
    namespace: Namespace = None,
    service_account: ServiceAccount = None,
    as_json: AsJson = False,
) -> None:
    """Start one run on Kubeflow Pipelines."""
    with failures(as_json):
        request = _run_request(config, overrides or [], workdir, image, name, experiment, service_account)
        server = _server(endpoint, namespace)
        run = server.submit(request)
        page, state = server.page("runs", run), server.wait(run) if wait else "SUBMITTED"
        if state not in ("SUCCEEDED", "SUBMITTED"):
            raise Failure(f"Run {run} ended as {state.lower()}: {page}")
    answer(as_json, {"run": run, "state": state.lower(), "page": page}, f"Run {run} {state.lower()}: {page}")


def schedule(
    config: ConfigFile,
    endpoint: Endpoint,
    image: Image,
    workdir: CloudWorkdir,
    cron: Annotated[str, typer.Option(help="Five fields, such as '0 2 * * *', in the server's time zone.")],
    overrides: Overrides = None,
    name: Annotated[str, typer.Option(help="A schedule of this name in the experiment is replaced.")] = "filmgate",
    experiment: Experiment = "filmgate",
    namespace: Namespace = None,
    service_account: ServiceAccount = None,
    as_json: AsJson = False,
) -> None:
    """Run on Kubeflow Pipelines at set times: one run at a time, and none to make up for a missed one."""
    with failures(as_json):
        trigger = with_seconds(cron)
        request = _run_request(config, overrides or [], workdir, image, name, experiment, service_account)
        server = _server(endpoint, namespace)
        identifier, replaced = server.schedule(request, trigger)
    page = server.page("recurringrun", identifier)
    result = {"schedule": identifier, "replaced": replaced, "page": page}
    answer(as_json, result, f"{'Updated' if replaced else 'Created'} the schedule {name}, at {cron}: {page}")


def _run_request(
    source: str, overrides: list[str], workdir: str, image: str, name: str, experiment: str, account: str | None
) -> "RunRequest":
    for option, value in {"--image": image, "--name": name, "--experiment": experiment}.items():
        if not value.strip():
            raise InputError(f"{option} is empty")
    config, workdir = load_config(source, overrides), storage.resolve(workdir)
    placement = Placement.of(config)
    placement.admit(config, workdir)
    # A config in a bucket is read again by every run. The pods cannot read any other, so it travels as text.
    if storage.is_local(source):
        source, overrides = config.model_dump_json(exclude_defaults=True), []
    from filmgate.pipeline.remote import RunRequest

    parameters = {"config": source, "workdir": workdir, "overrides": "\n".join(overrides), "image": image}
    return RunRequest(name, experiment, account, placement, parameters)


def _server(endpoint: str, namespace: str | None) -> "Server":
    # Given no address, KFP's client would pick a cluster from the user's kubeconfig.
    if not re.fullmatch(r"https?://[^\s/]\S*", endpoint):
        raise InputError(f"--endpoint: expected a URL such as http://localhost:8080; got {endpoint!r}")
    token = os.environ.get(TOKEN, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError(f"${TOKEN}: expected a token alone, on one line")
    from filmgate.pipeline.remote import Server

    return Server(endpoint, namespace, token or None)
