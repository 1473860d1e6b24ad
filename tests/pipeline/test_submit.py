"""KFP's command line and ours, against a stand-in server."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from filmgate.base.errors import InputError
from filmgate.config import ClusterConfig, load_config
from filmgate.hardware.placement import PLACEMENT, Placement
from filmgate.pipeline import remote
from filmgate.pipeline.cron import with_seconds
from tests.kit import ROOT, cli
from tests.pipeline.kfp_server import KfpServer
from tests.storage.servers import free_port, serving

PIPELINE = ROOT / "pipeline.yaml"
PARAMETERS = {"config": "gs://films/config.yaml", "workdir": "gs://films/work", "image": "mine:1"}
HARDWARE = {
    "gpus": 4,
    "cpus": 7.5,
    "memory": "64Gi",
    "disk": "200Gi",
    "node_selector": {"pool": "a100", "spot": True},
    "tolerations": ["nvidia.com/gpu:NoSchedule", "spot=true"],
}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(remote, "POLL_SECONDS", 0)
    with serving(KfpServer()) as server:
        yield server


@pytest.fixture
def ours(server, project):
    def command(name, *options, **sections):
        config = project.set(data={"train": "gs://films/train/*.tfrecord"}).config_file(**sections)
        place = ("--endpoint", server.url, "--image", "mine:1", "--workdir", "gs://films/work")
        return cli(name, "--config", config, *place, "--json", *options)

    return command


def kfp(server, *arguments):
    program = Path(sys.executable).with_name("kfp")
    pairs = [f"{key}={value}" for key, value in PARAMETERS.items()]
    done = subprocess.run([program, "--endpoint", server.url, *arguments, *pairs], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def compiled(request, step):
    """The step's container, and its Kubernetes settings."""
    specs = request["pipeline_spec"]
    pods = specs["platform_spec"]["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    return specs["pipeline_spec"]["deploymentSpec"]["executors"][f"exec-{step}"]["container"], pods.get(f"exec-{step}")


def test_the_committed_pipeline_through_kfps_own_command_line(server):
    kfp(server, "run", "submit", "-e", "films", "-f", PIPELINE)
    timing = ("--cron-expression", "0 0 2 * * *", "--enabled")
    kfp(
        server,
        "recurring-run",
        "create",
        "--experiment-name",
        "films",
        "--job-name",
        "nightly",
        *timing,
        "--pipeline-package-path",
        PIPELINE,
    )
    [run], [schedule] = server.all("runs"), server.all("recurringruns")
    assert run["runtime_config"]["parameters"] == schedule["runtime_config"]["parameters"] == PARAMETERS
    assert "resources" not in compiled(run, "train")[0]


def test_submit_sends_the_config_and_its_hardware(server, ours, project):
    cluster = {"train": HARDWARE, "evaluate": {"gpus": 1}, "webhook_secret": "hook"}
    answer = ours("submit", "--set", "train.epochs=9", "--service-account", "films", cluster=cluster)
    [run] = server.all("runs")
    assert (answer.json["run"], run["service_account"]) == (run["run_id"], "films")
    sent = run["runtime_config"]["parameters"]
    assert load_config(sent["config"]) == load_config(str(project.folder / "config.yaml"), ["train.epochs=9"])

    container, pod = compiled(run, "train")
    asked = container["resources"]
    assert (asked["accelerator"]["resourceCount"], asked["resourceCpuRequest"], asked["resourceMemoryLimit"]) == (
        "4",
        "7.5",
        "64Gi",
    )
    assert pod["nodeSelector"]["labels"] == {"pool": "a100", "spot": "true"}
    assert pod["tolerations"] == [
        {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
        {"key": "spot", "operator": "Equal", "value": "true"},
    ]
    [scratch] = pod["emptyDirMounts"]
    assert scratch["sizeLimit"] == "200Gi"
    assert {"name": "TMPDIR", "value": scratch["mountPath"]} in container["env"]
    assert compiled(run, "evaluate")[0]["resources"]["accelerator"]["resourceCount"] == "1"
    assert compiled(run, "notify")[1]["secretAsEnv"][0]["keyToEnv"] == [
        {"secretKey": "url", "envVar": "FILMGATE_WEBHOOK"}
    ]


def test_both_branches_get_the_hardware_and_know_what_they_asked_for(server, ours):
    steps = {step: {"gpus": 2, "memory": "1.5Gi"} for step in ("extract", "train", "evaluate")}
    ours("submit", cluster=steps)
    for step in ("extract", "train", "train-2", "evaluate", "evaluate-2"):
        container, _ = compiled(server.all("runs")[0], step)
        asked, [told] = container["resources"], [x["value"] for x in container["env"] if x["name"] == PLACEMENT]
        assert (asked["accelerator"]["resourceCount"], asked["resourceMemoryLimit"]) == ("2", "1536Mi")
        assert Placement.model_validate_json(told).cluster == ClusterConfig(**steps)


def test_a_step_that_only_watches_its_workers_takes_no_gpu(server, ours):
    ours("submit", cluster={"train": HARDWARE}, train={"workers": 2})
    container, pod = compiled(server.all("runs")[0], "train")
    assert "resources" not in container
    assert "nodeSelector" not in pod


def test_every_step_but_the_last_is_retried_and_none_is_cached():
    spec = next(yaml.safe_load_all(PIPELINE.read_text()))
    graphs = [each["dag"] for each in (spec["root"], *spec["components"].values()) if "dag" in each]
    tasks = {name: task for graph in graphs for name, task in graph["tasks"].items() if "cachingOptions" in task}
    retries = {name: task.get("retryPolicy", {}).get("maxRetryCount") for name, task in tasks.items()}
    twice = [name + copy for name in ("preprocess", "train", "evaluate", "push") for copy in ("", "-2")]
    assert retries == {**dict.fromkeys(["snapshot", "extract", *twice], 2), "notify": None}
    # Argo counts this from the start of the first attempt.
    windows = {task["retryPolicy"]["backoffMaxDuration"] for task in tasks.values() if "retryPolicy" in task}
    assert windows == {f"{365 * 24 * 3600}s"}
    assert not any(task["cachingOptions"] for task in tasks.values())


@pytest.mark.parametrize(("state", "status"), [("SUCCEEDED", 0), ("FAILED", 1), ("CANCELED", 1)])
def test_wait_ends_as_the_run_does(server, ours, state, status):
    server.states = iter(["PENDING", "RUNNING", 503, "RUNNING", state])
    answer = ours("submit", "--wait")
    assert answer.status == status
    assert state.lower() in answer.json.get("error", answer.json.get("state"))


def test_a_schedule_is_updated_not_doubled(server, ours):
    ours("schedule", "--cron", "0 0 * * 7", "--name", "weekly")
    answers = [ours("schedule", "--cron", cron).json["replaced"] for cron in ("0 1 * * *", "30 2 * * *")]
    weekly, nightly = server.all("recurringruns")
    assert answers == [False, True]
    assert [each["trigger"]["cron_schedule"]["cron"] for each in (weekly, nightly)] == ["0 0 0 * * 0", "0 30 2 * * *"]
    assert (nightly["mode"], nightly["no_catchup"], nightly["max_concurrency"]) == ("ENABLE", True, 1)
    assert len(server.all("experiments")) == 1


def test_a_token_comes_from_the_environment(server, ours, monkeypatch):
    server.token = "open-sesame"
    refused = ours("submit")
    assert (refused.status, refused.json["error"]) == (2, f"{server.url} answers 401: who is there?")
    monkeypatch.setenv("FILMGATE_KFP_TOKEN", "open-sesame")
    assert ours("submit").status == 0


def test_mistakes_are_caught_before_anything_is_sent(server, ours):
    for options, message in [
        (["--workdir", "work"], "workdir is the local path"),
        (["--set", "data.test=test"], "data.test is the local path"),
        (["--set", "cluster.train.disk=10Gi"], "must exceed cache.gigabytes"),
        (["--set", "extract.encoder=/models/siglip"], "extract.encoder is the local path"),
        (["--set", "cluster.train.accelerator=NVIDIA_L4"], "cluster.train.accelerator has no effect on kubeflow"),
        (["--region", "us-central1"], "are for --target vertex"),
        (["--endpoint", server.url.removeprefix("http://")], "expected a URL"),
    ]:
        answer = ours("submit", *options)
        assert answer.status == 2
        assert message in answer.json["error"]
    assert server.all("experiments") == []


def test_a_server_that_is_down(ours):
    answer = ours("submit", "--endpoint", f"http://127.0.0.1:{free_port()}")
    assert answer.status == 1
    assert "No Kubeflow Pipelines server answers" in answer.json["error"]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [(" */15  2,14 1-7 JAN-mar mon ", "0 */15 2,14 1-7 JAN-mar mon"), ("0 2 * * 5-7", "0 0 2 * * 0,5,6")],
)
def test_cron_gains_seconds(cron, expected):
    assert with_seconds(cron) == expected


@pytest.mark.parametrize("cron", ["0 0 2 * * *", "@daily", "0 24 * * *", "*/0 * * * *", "0 2 L * *", "5-1 * * * *"])
def test_bad_cron(cron):
    with pytest.raises(InputError, match="--cron: expected"):
        with_seconds(cron)
