"""The Kubernetes objects of a training on several pods: an Indexed Job, and a headless Service that names its pods."""

from dataclasses import dataclass
from typing import Any

from filmgate.config import GPU, Resources
from filmgate.runtime import FAILURE_FILE, Cluster
from filmgate.runtime.placement import SCRATCH

Manifest = dict[str, Any]

PORT = 2222
CONTAINER = "worker"
INDEX = "batch.kubernetes.io/job-completion-index"
RUN_LABEL = "filmgate/run"
JOB_LABEL = "job-name"


@dataclass(frozen=True)
class IndexedJob:
    name: str
    run: str
    job_uri: str
    workers: int
    resources: Resources

    def job(self, launcher: Manifest) -> Manifest:
        """Its pods have the image and the identity of the `launcher` pod, and go when that pod is deleted."""
        spec = launcher["spec"]
        step = next(container for container in spec["containers"] if container["name"] == "main")
        pod = {
            "restartPolicy": "Never",
            "subdomain": self.name,
            "containers": [self._container(step["image"])],
            "nodeSelector": self.resources.node_selector,
            "tolerations": self.resources.tolerated(),
            "volumes": [
                {"name": "scratch", "emptyDir": {"sizeLimit": self.resources.disk}},
                # NCCL needs more shared memory than a container's 64 MB.
                {"name": "shared-memory", "emptyDir": {"medium": "Memory"}},
            ],
            **{key: spec[key] for key in ("serviceAccountName", "imagePullSecrets", "securityContext") if key in spec},
        }
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": self._metadata("v1", "Pod", launcher),
            "spec": {
                "completionMode": "Indexed",
                "completions": self.workers,
                "parallelism": self.workers,
                # A worker cannot rejoin the others. KFP retries the step, and all resume from the checkpoint.
                "backoffLimit": 0,
                "ttlSecondsAfterFinished": 3600,
                # A sidecar would keep the pod from ever finishing.
                "template": {"metadata": {"labels": {"sidecar.istio.io/inject": "false"}}, "spec": pod},
            },
        }

    def service(self, job: Manifest) -> Manifest:
        return {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": self._metadata("batch/v1", "Job", job),
            "spec": {
                "clusterIP": "None",
                "publishNotReadyAddresses": True,
                "selector": {JOB_LABEL: self.name},
                "ports": [{"name": "tcp-collective", "port": PORT}],
            },
        }

    def _metadata(self, version: str, kind: str, owner: Manifest) -> Manifest:
        identity = {key: owner["metadata"][key] for key in ("name", "uid")}
        owners = [{"apiVersion": version, "kind": kind, **identity}]
        return {"name": self.name, "labels": {RUN_LABEL: self.run}, "ownerReferences": owners}

    def _container(self, image: str) -> Manifest:
        wanted = self.resources
        limits = _stated({GPU: wanted.gpus, "memory": wanted.memory})
        addresses = tuple(f"{self.name}-{index}.{self.name}:{PORT}" for index in range(self.workers))
        settings = {
            "TF_CONFIG": Cluster(addresses).tf_config("$(WORKER_INDEX)"),
            "TMPDIR": SCRATCH,
            FAILURE_FILE: "/dev/termination-log",
        }
        index = {"name": "WORKER_INDEX", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX}']"}}}
        return {
            "name": CONTAINER,
            "image": image,
            # Kubernetes expands $(NAME) in a command, and reads $$ as $.
            "command": ["python", "-P", "-m", "filmgate.components.train.worker", self.job_uri.replace("$", "$$")],
            "env": [index, *({"name": name, "value": value} for name, value in settings.items())],
            "resources": {
                "limits": limits,
                "requests": limits | _stated({"cpu": wanted.cpus, "ephemeral-storage": wanted.disk}),
            },
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
                {"name": "scratch", "mountPath": SCRATCH},
                {"name": "shared-memory", "mountPath": "/dev/shm"},
            ],
        }


def _stated(amounts: dict[str, float | str | None]) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items() if amount}
