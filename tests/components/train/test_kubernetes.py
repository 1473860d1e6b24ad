"""The launcher against a real API server and Job controller, with no rights but those of deploy/rbac.yaml."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from kubernetes import client, utils

from filmgate.base.errors import Failure, InputError
from filmgate.components.train.launch import pods
from filmgate.components.train.launch.indexed_job import INDEX
from filmgate.config.cluster import ClusterConfig
from filmgate.hardware.cluster import Cluster
from filmgate.hardware.placement import PLACEMENT
from tests.components.train.control_plane import control_plane, until
from tests.kit import ROOT
from tests.pipeline.test_submit import HARDWARE

pytestmark = pytest.mark.kubernetes

NAMESPACE = "films"
RBAC = ROOT / "deploy" / "rbac.yaml"
# As Argo and KFP make it, with a key and a user that an administrator has added.
MOUNTS = {"var-run-argo": "/var/run/argo", "kfp-launcher": "/kfp-launcher", "key": "/secret"}
STEP = {
    "serviceAccountName": "pipeline-runner",
    "securityContext": {"fsGroup": 7},
    "containers": [
        {
            "name": "main",
            "image": "mine:1",
            "env": [
                {"name": "ARGO_TEMPLATE", "value": "{}"},
                {"name": "TMPDIR", "value": "/tmp"},
                {"name": "HTTPS_PROXY", "valueFrom": {"secretKeyRef": {"name": "proxy", "key": "url"}}},
                {"name": PLACEMENT, "value": "{}"},
            ],
            "envFrom": [{"configMapRef": {"name": "settings"}}],
            "securityContext": {"runAsUser": 1234, "readOnlyRootFilesystem": True},
            "volumeMounts": [{"name": name, "mountPath": path} for name, path in MOUNTS.items()],
        }
    ],
    "volumes": [
        *({"name": name, "emptyDir": {}} for name in ("var-run-argo", "kfp-launcher", "tmp-dir-argo")),
        {"name": "key", "secret": {"secretName": "google"}},
    ],
}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as plane:
        core = client.CoreV1Api(plane.api("admin"))
        core.create_namespace({"metadata": {"name": NAMESPACE}})
        core.create_namespaced_service_account(NAMESPACE, {"metadata": {"name": "pipeline-runner"}})
        utils.create_from_yaml(plane.api("admin"), str(RBAC), namespace=NAMESPACE)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": plane.kubelet.server_port}},
        }
        core.create_node({"metadata": {"name": "node"}, "status": status})
        core.create_namespaced_pod(NAMESPACE, {"metadata": {"name": "step"}, "spec": STEP})
        yield plane


class Stage:
    """Launches two workers, while a script plays the kubelet."""

    def __init__(self, plane):
        self.plane, self.core = plane, client.CoreV1Api(plane.api("admin"))
        self.batch = client.BatchV1Api(plane.api("admin"))

    def launch(self, script, user="runner", **settings):
        cluster = ClusterConfig(**{"train": HARDWARE, "start_minutes": 2, "retries": 0} | settings)
        launcher = pods.PodLauncher(self.plane.api(user), NAMESPACE, "step", cluster, "tonight")
        with ThreadPoolExecutor(1) as pool:
            played = pool.submit(lambda: script and script(*until(self.both_workers)))
            try:
                launcher("gs://films/$(work)/job.json", 2)
            finally:
                played.result()

    def workers(self, selector="job-name"):
        found = self.core.list_namespaced_pod(NAMESPACE, label_selector=selector).items
        return sorted(found, key=lambda pod: pod.metadata.annotations[INDEX])

    def both_workers(self, selector="job-name"):
        return found if len(found := self.workers(selector)) == 2 else None

    def services(self):
        return self.core.list_namespaced_service(NAMESPACE).items

    def leftovers(self):
        return self.batch.list_namespaced_job(NAMESPACE).items + self.services() + self.workers()

    def end(self, pod, code=0, **details):
        state = {"terminated": {"exitCode": code, **details}}
        container = {"name": "main", "state": state, "image": "", "imageID": "", "ready": False, "restartCount": 0}
        self.report(pod, phase="Failed" if code else "Succeeded", containerStatuses=[container])

    def report(self, pod, **status):
        self.core.patch_namespaced_pod_status(pod.metadata.name, NAMESPACE, {"status": status})


@pytest.fixture
def stage(plane, monkeypatch):
    """Every test also shows that nothing is left behind."""
    monkeypatch.setattr(pods, "POLL_SECONDS", 0.1)
    yield (stage := Stage(plane))
    until(lambda: not stage.leftovers())


def test_a_job_is_followed_to_success(stage, monkeypatch):
    said, seen = [], {}
    monkeypatch.setattr(pods, "say", said.append)

    def script(chief, other):
        seen.update(pod=other, service=until(stage.services)[0])
        binding = {"metadata": {"name": chief.metadata.name}, "target": {"name": "node"}}
        stage.core.create_namespaced_pod_binding(chief.metadata.name, NAMESPACE, binding, _preload_content=False)
        log = stage.plane.kubelet.logs[chief.metadata.name] = ["epoch 1"]
        for pod in (chief, other):
            stage.report(pod, phase="Running")
        until(lambda: "epoch 1" in said)
        log.append("epoch 2")
        for pod in (chief, other):
            stage.end(pod)

    stage.launch(script)
    assert said[1:] == ["epoch 1", "epoch 2"]

    spec, service = seen["pod"].spec, seen["service"]
    [worker] = spec.containers
    assert (worker.image, spec.service_account_name) == ("mine:1", "pipeline-runner")
    assert worker.command[-1] == "gs://films/$$(work)/job.json"
    assert worker.resources.requests == {
        "nvidia.com/gpu": "4",
        "cpu": "7500m",
        "memory": "64Gi",
        "ephemeral-storage": "200Gi",
    }
    variables = {each.name: each for each in worker.env}
    assert set(variables) - {"JOB_COMPLETION_INDEX"} == {
        *("HTTPS_PROXY", PLACEMENT, "TMPDIR"),
        *("WORKER_INDEX", "TF_CONFIG", "FILMGATE_FAILURE_FILE"),
    }
    assert (variables["TMPDIR"].value, variables["HTTPS_PROXY"].value_from.secret_key_ref.name) == ("/scratch", "proxy")
    assert worker.env_from[0].config_map_ref.name == "settings"
    assert (worker.security_context.run_as_user, spec.security_context.fs_group) == (1234, 7)
    paths = [each.mount_path for each in worker.volume_mounts]
    assert paths == ["/secret", "/scratch", "/dev/shm", "/var/run/secrets/kubernetes.io/serviceaccount"]
    assert (len(spec.volumes), spec.volumes[0].secret.secret_name) == (4, "google")
    assert spec.node_selector == {"pool": "a100", "spot": "true"}
    assert {"nvidia.com/gpu", "spot"} <= {each.key for each in spec.tolerations}
    assert service.spec.selector.items() <= seen["pod"].metadata.labels.items()
    assert (service.spec.cluster_ip, service.metadata.name) == ("None", spec.subdomain)
    template = next(each.value for each in worker.env if each.name == "TF_CONFIG")
    monkeypatch.setenv("TF_CONFIG", template.replace("$(WORKER_INDEX)", seen["pod"].metadata.annotations[INDEX]))
    joined = Cluster.from_environment()
    assert (joined.size, joined.addresses[joined.index]) == (2, f"{spec.hostname}.{spec.subdomain}:2222")


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ({"code": 137, "reason": "OOMKilled"}, 1, r"worker 1 failed \(OOMKilled\)"),
        ({"code": 2, "message": "the loss is NaN"}, 2, "^the loss is NaN$"),
    ],
)
def test_a_job_is_followed_to_failure(stage, ending, status, message):
    with pytest.raises(Failure, match=message) as caught:
        stage.launch(lambda chief, other: stage.end(other, **ending))
    assert caught.value.status == status


def test_a_pod_that_is_taken_away(stage):
    with pytest.raises(Failure, match="pod was deleted"):
        stage.launch(lambda chief, other: stage.core.delete_namespaced_pod(other.metadata.name, NAMESPACE))


def test_a_lost_worker_is_replaced_within_the_step(stage, capsys):
    def script(chief, other):
        stage.end(other, 137, reason="OOMKilled")
        for pod in until(lambda: stage.both_workers(f"job-name,job-name!={chief.metadata.labels['job-name']}")):
            stage.end(pod)

    stage.launch(script, retries=1)
    said = capsys.readouterr().err
    assert said.count("started the Job") == 2
    assert "worker 1 failed (OOMKilled)" in said


def test_a_quota_is_waited_for_and_explained(stage, capsys):
    hard = {"requests.nvidia.com/gpu": "2"}
    stage.core.create_namespaced_resource_quota(NAMESPACE, {"metadata": {"name": "gpus"}, "spec": {"hard": hard}})
    status = {"hard": hard, "used": dict.fromkeys(hard, "0")}
    stage.core.patch_namespaced_resource_quota_status("gpus", NAMESPACE, {"status": status})
    try:
        with pytest.raises(Failure, match=r"Only 0 of 2.*refuses a worker's pod: exceeded quota: gpus") as caught:
            stage.launch(None, start_minutes=0.05)
    finally:
        stage.core.delete_namespaced_resource_quota("gpus", NAMESPACE)
    assert caught.value.status == 1
    assert capsys.readouterr().err.count("exceeded quota") == 1


def test_a_policy_is_a_refusal_at_once(stage):
    def enforce(level):
        stage.core.patch_namespace(NAMESPACE, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}})

    enforce("restricted")
    try:
        with pytest.raises(InputError, match="refuses a worker's pod: violates PodSecurity"):
            stage.launch(None)
    finally:
        enforce("privileged")


def test_the_workers_outlive_their_lease_only_while_the_step_renews_it(stage, monkeypatch):
    """A terminated run's step gets no signal and cleans nothing up, and its pod stays."""
    monkeypatch.setattr(pods, "LEASE_SECONDS", 4)
    monkeypatch.setattr(pods.PodLauncher, "_clean_up", lambda _: None)

    def script(chief, other):
        def lease():
            return stage.batch.read_namespaced_job(
                chief.metadata.labels["job-name"], NAMESPACE
            ).spec.active_deadline_seconds

        until(lambda: (lease() or 0) > 9)
        assert stage.both_workers()
        os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(SystemExit):
        stage.launch(script)
    until(lambda: not stage.workers())
    [job] = stage.batch.list_namespaced_job(NAMESPACE).items
    assert "DeadlineExceeded" in {condition.reason for condition in job.status.conditions}
    stage.batch.delete_namespaced_job(job.metadata.name, NAMESPACE, propagation_policy="Background")


def test_pods_that_never_start(stage):
    with pytest.raises(Failure, match="Only 0 of 2 training workers started"):
        stage.launch(None, start_minutes=0.001)


def test_a_step_that_is_stopped_takes_its_job_along(stage):
    with pytest.raises(SystemExit):
        stage.launch(lambda chief, other: os.kill(os.getpid(), signal.SIGTERM))


def test_a_retry_ends_the_job_of_an_attempt_that_was_killed(stage, monkeypatch):
    monkeypatch.setattr(pods.PodLauncher, "_clean_up", lambda _: None)
    for _ in range(2):
        with pytest.raises(Failure):
            stage.launch(None, start_minutes=0.001)
    [job] = stage.batch.list_namespaced_job(NAMESPACE).items
    assert [owner.name for owner in job.metadata.owner_references] == ["step"]
    stage.batch.delete_namespaced_job(job.metadata.name, NAMESPACE, propagation_policy="Background")


def test_an_account_without_the_role(stage):
    with pytest.raises(InputError, match=r"forbidden.*deploy/rbac\.yaml"):
        stage.launch(None, user="stranger")
