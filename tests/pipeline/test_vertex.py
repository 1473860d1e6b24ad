"""`--target vertex`, through Google's SDK, against a stand-in on loopback."""

import re

import pytest
from google.cloud.aiplatform.utils.yaml_utils import load_yaml
from google.cloud.aiplatform_v1 import PipelineJob, Schedule
from google.protobuf.json_format import MessageToDict, ParseDict
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineSpec
from yaml import YAMLError

from filmgate.config import load_config
from filmgate.hardware.placement import PLACEMENT, Placement
from filmgate.pipeline import remote
from tests.kit import ROOT, cli
from tests.pipeline.vertex_server import PARENT, VertexStandIn
from tests.storage.servers import free_port, serving


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(remote, "POLL_SECONDS", 0)
    with serving(VertexStandIn()) as server:
        yield server


@pytest.fixture
def ours(server, project):
    def command(name, *options, **sections):
        config = project.set(data={"train": "gs://films/train/*.tfrecord"}).config_file(**sections)
        place = ("--target", "vertex", "--project", "films", "--region", "europe-west4", "--endpoint", server.url)
        image = ("--image", "mine:1") * (name != "doctor")
        return cli(name, "--config", config, *place, *image, "--workdir", "gs://films/work", "--json", *options)

    return command


def containers(spec):
    return {name: each["container"] for name, each in spec["deploymentSpec"]["executors"].items()}


def test_the_sdk_reads_the_compiled_file_and_not_kubeflows(tmp_path, monkeypatch):
    with pytest.raises(YAMLError, match="single document"):
        load_yaml(str(ROOT / "pipeline.yaml"))
    assert cli("compile", "--target", "vertex", "--output", tmp_path / "out.yaml").status == 2
    config = '{"data": {"train": "gs://films/train"}, "cluster": {"train": {"gpus": 1}}}'
    cli("compile", "--target", "vertex", "--image", "mine:1", "--config", config, "--output", tmp_path / "out.yaml")
    spec = load_yaml(str(tmp_path / "out.yaml"))
    ParseDict(spec, PipelineSpec())
    assert {each["image"] for each in containers(spec).values()} == {"mine:1"}
    train = containers(spec)["exec-train"]
    assert train["resources"]["accelerator"]["type"] == "NVIDIA_TESLA_T4"

    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv(PLACEMENT, next(each["value"] for each in train["env"] if each["name"] == PLACEMENT))
    assert Placement.current().cluster.train.gpus == 1, "a step knows that it is on Vertex"


def test_submit_sends_the_config_and_its_hardware(server, ours, project):
    train = {"gpus": 2, "accelerator": "NVIDIA_L4", "cpus": 7.5, "memory": "64Gi"}
    answer = ours("submit", "--service-account", "films@example.com", cluster={"train": train})
    [job] = (MessageToDict(PipelineJob.pb(each)) for each in server.all("pipelineJobs"))
    assert job["name"] == f"{PARENT}/pipelineJobs/{answer.json['run']}"
    assert re.fullmatch("[a-z][-a-z0-9]{0,127}", answer.json["run"])
    assert job["serviceAccount"] == "films@example.com"
    assert job["runtimeConfig"]["gcsOutputDirectory"] == "gs://films/work/vertex"
    sent = job["runtimeConfig"]["parameterValues"]
    assert sent.keys() <= job["pipelineSpec"]["root"]["inputDefinitions"]["parameters"].keys()
    assert load_config(sent["config"]) == load_config(str(project.folder / "config.yaml"))
    for step in ("exec-train", "exec-train-2"):
        asked = containers(job["pipelineSpec"])[step]["resources"]
        assert (asked["accelerator"]["type"], asked["accelerator"]["count"]) == ("NVIDIA_L4", "2")
        assert (asked["cpuLimit"], asked["memoryLimit"]) == (8, 69)


@pytest.mark.parametrize(("state", "status"), [("SUCCEEDED", 0), ("FAILED", 1), ("CANCELLED", 1)])
def test_wait_outlasts_a_fault_and_ends_as_the_run_does(server, ours, state, status):
    server.states = iter(["QUEUED", 503, "RUNNING", state])
    assert (ours("submit", "--wait").status, next(server.states, None)) == (status, None)


def test_a_schedule_is_replaced_but_not_another_pipelines(server, ours):
    server.stored["theirs"] = Schedule(name="theirs", display_name="filmgate")
    answers = [ours("schedule", "--cron", cron).json["replaced"] for cron in ("0 1 * * *", "30 2 * * 7")]
    theirs, nightly = server.all("schedules")
    assert (answers, theirs.name, nightly.cron) == ([False, True], "theirs", "30 2 * * 0")
    assert (nightly.max_concurrent_active_run_count, nightly.allow_queueing) == (1, False)
    assert nightly.create_pipeline_job_request.parent == PARENT


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "cluster.train.accelerator=NVIDIA_T4"], "expected one of NVIDIA_TESLA_K80"),
        (["--set", "cluster.train.node_selector.pool=a"], "node_selector has no effect on vertex"),
        (["--set", "cluster.evaluate.disk=99Gi"], "cluster.evaluate.disk has no effect"),
        (["--set", "cluster.webhook_secret=hook"], "webhook_secret has no effect"),
        (["--set", "train.workers=2"], "train.workers must be 1"),
        (["--region", "example.com/"], "a --region such as"),
        (["--namespace", "films"], "is for --target kubeflow"),
        (["--project", "theirs"], "answers 403"),
    ],
)
def test_what_vertex_cannot_do_is_refused(server, ours, options, message):
    answer = ours("submit", *options)
    assert (answer.status, server.stored) == (2, {})
    assert message in answer.json["error"]


def test_no_server_and_no_credentials(ours, monkeypatch, tmp_path):
    down = ours("submit", "--endpoint", f"http://127.0.0.1:{free_port()}")
    assert (down.status, down.json["error"][:25]) == (1, "Vertex AI does not answer")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    unknown = ours("submit", "--endpoint", f"https://127.0.0.1:{free_port()}")
    assert (unknown.status, unknown.json["error"][:14]) == (2, "Cannot sign in")


@pytest.mark.parametrize(("project_id", "outcome"), [("films", "ok"), ("theirs", "failed")])
def test_doctor_asks_the_service(server, ours, project_id, outcome):
    last = ours("doctor", "--project", project_id).json["checks"][-1]
    assert (last["check"], last["outcome"], server.stored) == ("endpoint", outcome, {})
