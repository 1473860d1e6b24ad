"""A secret, wherever it is given, reaches no stored file, page, log, message or run parameter."""

import json
import os
from pathlib import Path

import pytest
import yaml

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.config import load_config
from filmgate.hardware.placement import Placement
from filmgate.runs.beam_runner import run_on_each
from tests.kit import cli, shell
from tests.pipeline.kfp_server import KfpServer
from tests.pipeline.vertex_server import VertexStandIn
from tests.storage.servers import free_port, serving

# Every secret here holds this word, so that one search finds any of them.
SECRET = "hush"
IN_THE_ENVIRONMENT = {
    "FILMGATE_KFP_TOKEN": "hush-kfp",
    "FILMGATE_SERVE_TOKEN": "hush-serve",
    "HF_TOKEN": "hush-hub",
    "MLFLOW_TRACKING_PASSWORD": "hush-mlflow",
    "MLFLOW_TRACKING_TOKEN": "hush-mlflow-token",
}
IN_THE_CONFIG = {
    "webhook": {"webhook": "https://127.0.0.1/hush"},
    "beam mapping": {"preprocess": {"beam": {"s3_secret_access_key": "hush"}}},
    "beam flags": {"preprocess": {"beam": ["--runner=FlinkRunner", "--anything", "hush"]}},
    "beam address": {"preprocess": {"beam": {"job_endpoint": "me:hush@127.0.0.1:1"}}},
    "tracking user": {"tracking": {"uri": "https://hush@127.0.0.1"}},
    "tracking password": {"tracking": {"uri": "https://me:hush@127.0.0.1"}},
    "tracking query": {"tracking": {"uri": "https://127.0.0.1?token=hush"}},
}
COMMANDS = {"submit": ["submit"], "schedule": ["schedule", "--cron", "0 2 * * *"]}


def files_with_a_secret(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    return [str(path.relative_to(folder)) for path in files if SECRET.encode() in path.read_bytes()]


@pytest.mark.slow
def test_a_run_stores_logs_and_prints_no_secret(project):
    # Nothing listens here, since it is a fault that makes a library log its address.
    down = f"127.0.0.1:{free_port()}"
    config = project.with_data(videos=50, test=50).config_file(
        webhook=f"http://{down}/hush-in-the-config",
        preprocess={"beam": {"s3_secret_access_key": "hush-beam"}},
        tracking={"uri": f"http://hush-user@{down}?token=hush-query"},
    )
    environment = os.environ | IN_THE_ENVIRONMENT | {"FILMGATE_WEBHOOK": f"http://{down}/hush-in-the-environment"}
    overrides = ["--set", f"webhook=http://{down}/hush-set", "--set", "preprocess.beam.s3_session_token=hush-set"]

    answer = shell("run", "--config", config, "--workdir", project.workdir, *overrides, "--json", env=environment)

    assert answer.status == 0, answer.stderr
    assert Path(answer.json["report"]).is_relative_to(project.workdir)
    assert "the webhook was not reached" in answer.stderr
    assert "the run was not tracked" in answer.stderr
    assert files_with_a_secret(project.workdir) == []
    assert SECRET not in answer.stdout + answer.stderr


@pytest.mark.slow
def test_beam_options_reach_a_local_step_and_a_bad_one_is_not_repeated(project):
    config = project.with_data(videos=1, test=1).config_file(preprocess={"beam": {"profile_sample_rate": "hush"}})
    answer = shell("run", "--config", config, "--workdir", project.workdir, "--json")
    assert answer.status == 2
    assert "preprocess.beam: Beam cannot parse" in answer.json["error"]
    assert SECRET not in answer.stdout + answer.stderr
    assert files_with_a_secret(project.workdir) == []


def test_what_beam_logs_and_raises_holds_no_option(caplog):
    def fail(item):
        raise RuntimeError("the service refuses the key " + SECRET + "-key")

    with pytest.raises(Exception, match=r"the service refuses the key \*\*\*"):
        run_on_each("Fail", [1], fail, ["--s3_secret_access_key=hush-key"])
    with pytest.raises(InputError, match="has no option tokn"):
        run_on_each("Print", [1], print, ["--tokn=hush-key"])
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    "override",
    [
        "webhook=127.0.0.1/hush",
        "tracking=https://me:hush@127.0.0.1",
        "preprocess=--key=hush",
        "preprocess.beam=[[hush]]",
        "cluster.webhook_secret=https://127.0.0.1/hush",
    ],
)
def test_a_mistake_in_a_private_setting_is_not_quoted(project, override):
    answer = cli("run", "--config", project.config_file(), "--set", override, "--json")
    assert answer.status == 2
    assert override.partition("=")[0] in answer.json["error"]
    assert SECRET not in answer.stdout + answer.stderr


def test_a_stored_config_that_holds_beam_options_loads_and_is_stored_without(project):
    snapshot = project.with_data(videos=1, test=1).snapshot()
    stored = json.loads(snapshot.encode())
    stored["config"]["preprocess"]["beam"] = ["--key=hush"]
    loaded = type(snapshot).model_validate(stored)
    assert loaded.config.preprocess.beam == ("--key=hush",)
    assert SECRET not in loaded.encode().decode()


@pytest.fixture(scope="module", params=["kubeflow", "vertex"])
def cluster(request):
    """A stand-in server, and the options that lead to it."""
    if request.param == "kubeflow":
        server = KfpServer()
        options = []
    else:
        server = VertexStandIn()
        options = ["--target", "vertex", "--project", "films", "--region", "europe-west4"]
    with serving(server):
        yield server, [*options, "--endpoint", server.url, "--image", "mine:1", "--workdir", "gs://films/work"]


@pytest.fixture
def in_a_bucket(root):
    """Writes a config with some further settings to the bucket, and gives its location."""

    def write(**settings):
        location = f"{root}/config.yaml"
        storage.write_bytes(location, yaml.safe_dump({"data": {"train": "train"}, **settings}).encode())
        return location

    return write


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("place", IN_THE_CONFIG)
def test_a_secret_that_would_be_a_run_parameter_is_refused(project, cluster, in_a_bucket, command, place):
    server, options = cluster
    [(key, value)] = IN_THE_CONFIG[place].items()
    local = project.set(data={"train": "gs://films/train"}).config_file(**{key: value})
    for given in (["--config", local], ["--config", in_a_bucket(), "--set", f"{key}={json.dumps(value)}"]):
        answer = cli(*COMMANDS[command], *given, *options, "--json")
        assert SECRET not in repr(server.stored) + answer.stdout + answer.stderr
        assert answer.status == 2
        assert "Write it in a config in the bucket" in answer.json["error"]


@pytest.mark.parametrize("command", COMMANDS)
def test_secrets_in_the_bucket_and_the_environment_are_not_sent(cluster, in_a_bucket, monkeypatch, command):
    server, options = cluster
    for name, value in (IN_THE_ENVIRONMENT | {"FILMGATE_WEBHOOK": "https://127.0.0.1/hush"}).items():
        monkeypatch.setenv(name, value)
    config = in_a_bucket(**IN_THE_CONFIG["webhook"], **IN_THE_CONFIG["beam mapping"], **IN_THE_CONFIG["tracking user"])
    answer = cli(*COMMANDS[command], "--config", config, *options)
    assert answer.status == 0
    assert config in repr(server.stored)
    assert SECRET not in repr(server.stored) + answer.stdout + answer.stderr


@pytest.mark.parametrize("endpoint", ["http://me:hush@{}", "http://{}?token=hush", "me:hush@{}"])
def test_an_endpoint_with_credentials_is_refused(cluster, in_a_bucket, endpoint):
    server, options = cluster
    address = endpoint.format(server.url.removeprefix("http://"))
    answer = cli("submit", "--config", in_a_bucket(), *options, "--endpoint", address)
    assert SECRET not in answer.stdout + answer.stderr
    assert answer.status == 2


def test_a_local_config_travels_with_its_public_beam_options_and_without_its_webhook(project):
    beam = {"runner": "DataflowRunner", "service_account_email": "workers@example.com"}
    config = project.set(data={"train": "gs://films/train"}).config_file(
        preprocess={"beam": beam}, cluster={"webhook_secret": "hook"}, **IN_THE_CONFIG["webhook"]
    )
    with serving(KfpServer()) as server:
        cli("submit", "--config", config, "--endpoint", server.url, "--image", "mine:1", "--workdir", "gs://films/work")
    [run] = server.all("runs")
    assert SECRET not in repr(run)
    sent = load_config(run["runtime_config"]["parameters"]["config"])
    assert sent.preprocess.beam == ("--runner=DataflowRunner", "--service_account_email=workers@example.com")


def test_the_kfp_token_is_sent_over_plain_http_only_to_loopback(in_a_bucket, monkeypatch):
    monkeypatch.setenv("FILMGATE_KFP_TOKEN", "hush")
    with serving(KfpServer()) as server:
        # This address is not loopback, and still leads to the stand-in.
        endpoint = f"http://0.0.0.0:{server.server_port}"
        place = ["--endpoint", endpoint, "--image", "mine:1", "--workdir", "gs://films/work"]
        answer = cli("submit", "--config", in_a_bucket(), *place)
    assert server.all("experiments") == []
    assert answer.status == 2
    assert "would travel unencrypted" in answer.stderr


def test_a_pipeline_that_cannot_pass_on_beam_options_refuses_them(in_a_bucket):
    config = load_config(in_a_bucket(preprocess={"beam": {"runner": "DataflowRunner"}}))
    Placement().admit(config, "gs://films/work")
    with pytest.raises(InputError, match="Compile it again"):
        Placement(format=1).admit(config, "gs://films/work")
