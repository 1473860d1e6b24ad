"""`filmgate compile`, `submit` and `schedule`."""

import json
import os
import re
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.base.redaction import without_credentials
from filmgate.cli.common import AsJson, ConfigFile, OptionalConfig, Overrides, answer, failures
from filmgate.config import Config, load_config
from filmgate.config.loading import parse_override
from filmgate.config.private import keys_with_secrets, settings_in_full
from filmgate.hardware.placement import Placement, Target
from filmgate.pipeline.cron import with_seconds

if TYPE_CHECKING:
    from filmgate.pipeline.remote import RunRequest, Server

TOKEN = "FILMGATE_KFP_TOKEN"

TargetOption = Annotated[Target, typer.Option("--target", help="Kubeflow Pipelines, or Vertex AI Pipelines.")]
Endpoint = Annotated[
    str | None, typer.Option(metavar="URL", help=f"The server. For Kubeflow, ${TOKEN} may hold a bearer token.")
]
Project = Annotated[str | None, typer.Option(help="On Vertex, the Google Cloud project.")]
Region = Annotated[str | None, typer.Option(help="On Vertex, the region.")]
Image = Annotated[str, typer.Option(help="filmgate's image, where the cluster can pull it.")]
CloudWorkdir = Annotated[str, typer.Option(metavar="gs://…", help="Where work is kept between runs.")]
Experiment = Annotated[str, typer.Option(help="On Kubeflow, the experiment, which is made if need be.")]
Namespace = Annotated[str | None, typer.Option(help="The profile, on a multi-user server.")]
ServiceAccount = Annotated[str | None, typer.Option(help="The Kubernetes or Google account that runs the steps.")]


def compile_pipeline(
    output: Annotated[str, typer.Option(metavar="FILE", help="Where to write the pipeline.")] = "pipeline.yaml",
    config: OptionalConfig = None,
    image: Annotated[str | None, typer.Option(help="The default of the pipeline's `image` parameter.")] = None,
    target: TargetOption = "kubeflow",
    as_json: AsJson = False,
) -> None:
    """Write the pipeline for a cluster, with the config's hardware compiled in."""
    with failures(as_json):
        if target == "vertex" and not image:
            raise InputError("--target vertex needs --image, which is compiled in")
        placement = Placement(target=target)
        if config:
            settings = load_config(config)
            placement = placement_for(settings, target)
            mistakes = list(placement.unsupported(settings))
            if mistakes:
                raise InputError("\n".join(mistakes))
        from filmgate.pipeline.graph import DEFAULT_IMAGE, compile_to_yaml

        output = storage.resolve(output)
        storage.write_bytes(output, compile_to_yaml(placement, image or DEFAULT_IMAGE))
    answer(as_json, {"output": output}, f"Wrote {output}")


def submit(
    config: ConfigFile,
    image: Image,
    workdir: CloudWorkdir,
    target: TargetOption = "kubeflow",
    endpoint: Endpoint = None,
    project: Project = None,
    region: Region = None,
    overrides: Overrides = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the run, and fail unless it succeeds.")] = False,
    name: Annotated[str, typer.Option(help="The run's name.")] = "filmgate",
    experiment: Experiment = "filmgate",
    namespace: Namespace = None,
    service_account: ServiceAccount = None,
    as_json: AsJson = False,
) -> None:
    """Start one run on Kubeflow Pipelines or Vertex AI."""
    with failures(as_json):
        connect = connector(target, endpoint, namespace, project, region)
        request = _run_request(config, overrides or [], workdir, image, name, experiment, service_account, target)
        server = connect()
        run = server.submit(request)
        page = server.run_page(run)
        state = server.wait(run) if wait else "SUBMITTED"
        if state not in ("SUCCEEDED", "SUBMITTED"):
            raise Failure(f"Run {run} ended as {state.lower()}: {page}")
    answer(as_json, {"run": run, "state": state.lower(), "page": page}, f"Run {run} {state.lower()}: {page}")


def schedule(
    config: ConfigFile,
    image: Image,
    workdir: CloudWorkdir,
    cron: Annotated[str, typer.Option(help="Five fields, such as '0 2 * * *', in the server's time zone.")],
    target: TargetOption = "kubeflow",
    endpoint: Endpoint = None,
    project: Project = None,
    region: Region = None,
    overrides: Overrides = None,
    name: Annotated[str, typer.Option(help="A schedule of this name is replaced.")] = "filmgate",
    experiment: Experiment = "filmgate",
    namespace: Namespace = None,
    service_account: ServiceAccount = None,
    as_json: AsJson = False,
) -> None:
    """Run on a cluster at set times: one run at a time, and none to make up for a missed one."""
    with failures(as_json):
        trigger = with_seconds(cron)
        connect = connector(target, endpoint, namespace, project, region)
        request = _run_request(config, overrides or [], workdir, image, name, experiment, service_account, target)
        server = connect()
        identifier, replaced = server.schedule(request, trigger)
    page = server.schedule_page(identifier)
    result = {"schedule": identifier, "replaced": replaced, "page": page}
    verb = "Updated" if replaced else "Created"
    answer(as_json, result, f"{verb} the schedule {name}, at {cron}: {page}")


def _run_request(
    source: str,
    overrides: list[str],
    workdir: str,
    image: str,
    name: str,
    experiment: str,
    account: str | None,
    target: Target,
) -> "RunRequest":
    """Checks the options and the config, and returns what the server is sent. `source` is the config's location."""
    for option, value in {"--image": image, "--name": name, "--experiment": experiment}.items():
        if not value.strip():
            raise InputError(f"{option} is empty")
    if target == "vertex" and experiment != "filmgate":
        raise InputError("--experiment is for --target kubeflow")
    config = load_config(source, overrides)
    workdir = storage.resolve(workdir)
    placement = placement_for(config, target)
    placement.admit(config, workdir)
    # A config in a bucket is read again by every run. The pods cannot read any other, so it travels as text.
    if storage.is_local(source):
        settings = settings_in_full(config)
        if config.cluster.webhook_secret:  # the Secret takes the address's place
            settings.pop("webhook", None)
        _refuse_secrets(settings, target)
        source = json.dumps(settings)
        overrides = []
    for override in overrides:
        _refuse_secrets(parse_override(override), target)
    from filmgate.pipeline.remote import RunRequest

    parameters = {"config": source, "workdir": workdir, "overrides": "\n".join(overrides), "image": image}
    return RunRequest(name, experiment, account, placement, parameters)


def _refuse_secrets(settings: dict[str, Any], target: Target) -> None:
    """Stops if settings that are about to become a run's parameters hold a secret."""
    keys = keys_with_secrets(settings)
    if not keys:
        return
    advice = "Write it in a config in the bucket, which the steps read themselves, and give that as --config gs://…."
    if "webhook" in keys and target == "kubeflow":
        advice += " The webhook's address can also be in a Kubernetes Secret, named by cluster.webhook_secret."
    raise InputError(
        f"{' and '.join(keys)} may hold a secret. A local config and --set are sent as the run's parameters, "
        f"which anyone who can list runs can read. {advice}"
    )


def placement_for(config: Config, target: Target) -> Placement:
    """The hardware that a config asks of a target. For Vertex, it checks the SDK and the accelerators' names."""
    placement = Placement.of(config, target)
    if target == "vertex":
        _require_vertex_sdk()
        from filmgate.pipeline.vertex import require_known_accelerators

        require_known_accelerators(placement)
    return placement


def connector(
    target: Target, endpoint: str | None, namespace: str | None, project: str | None, region: str | None
) -> "Callable[[], Server]":
    """Checks the options now, and returns a function that connects. That does the slow imports and the sign-in."""
    if endpoint and without_credentials(endpoint) != endpoint:
        raise InputError(
            "--endpoint: expected a URL with no user, password or query, since it is printed and linked to. "
            f"Kubeflow's token goes in ${TOKEN}."
        )
    # Given no address, KFP's client would pick a cluster from the user's kubeconfig.
    needs_url = target == "kubeflow" or endpoint is not None
    if needs_url and not re.fullmatch(r"https?://[^\s/]\S*", endpoint or ""):
        raise InputError(f"--endpoint: expected a URL such as http://localhost:8080; got {endpoint or 'none'!r}")
    if target == "kubeflow":
        if project or region:
            raise InputError("--project and --region are for --target vertex")
        return partial(_kubeflow, str(endpoint), namespace)
    if namespace:
        raise InputError("--namespace is for --target kubeflow")
    is_project = re.fullmatch(r"[a-z0-9][a-z0-9.:-]*", project or "")
    is_region = re.fullmatch(r"[a-z]+-[a-z]+\d+", region or "")
    if not (is_project and is_region):
        raise InputError(
            f"--target vertex needs a --project's id, and a --region such as us-central1; got {project} and {region}"
        )
    return partial(_vertex, str(project), str(region), endpoint)


def _kubeflow(endpoint: str, namespace: str | None) -> "Server":
    token = os.environ.get(TOKEN, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError(f"${TOKEN}: expected a token alone, on one line")
    if token and endpoint.startswith("http://") and not _is_this_machine(endpoint):
        raise InputError(
            f"${TOKEN} would travel unencrypted to {endpoint}. "
            "Use the server's https:// address, or `kubectl port-forward` and http://localhost."
        )
    from filmgate.pipeline.kubeflow import KubeflowServer

    return KubeflowServer(endpoint, namespace, token or None)


def _is_this_machine(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _vertex(project: str, region: str, endpoint: str | None) -> "Server":
    from filmgate.pipeline.vertex import VertexServer

    return VertexServer(project, region, endpoint)


def _require_vertex_sdk() -> None:
    if not find_spec("google.cloud.aiplatform_v1"):
        raise InputError("--target vertex needs Google's SDK, which is not installed: add filmgate's `vertex` extra")
