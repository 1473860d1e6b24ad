"""The Kubernetes objects of a training on several pods: an Indexed Job, and a headless Service that names its pods."""

from dataclasses import dataclass
from typing import Any

from filmgate.config import GPU, Resources
from filmgate.hardware.cluster import Cluster
from filmgate.hardware.placement import SCRATCH
from filmgate.runs.step import FAILURE_FILE

Manifest = dict[str, Any]

PORT = 2222
CONTAINER = "main"
"""As in the step's pod, whose settings may name it."""
INDEX = "batch.kubernetes.io/job-completion-index"
RUN_LABEL = "filmgate/run"
JOB_LABEL = "job-name"

_POD_SETTINGS = (
    "serviceAccountName",
    "imagePullSecrets",
    "securityContext",
    "priorityClassName",
    "runtimeClassName",
    "dnsPolicy",
    "dnsConfig",
    "hostAliases",
)
_CONTAINER_SETTINGS = ("image", "imagePullPolicy", "envFrom", "securityContext")
# What Argo and KFP add for their own programs. Kubernetes gives each pod a token of its own.
_PLATFORM_VARIABLES = ("ARGO_", "KFP_")
_PLATFORM_VOLUMES = ("var-run-argo", "kfp-launcher", "kube-api-access-")
_MOUNTS = {"filmgate-scratch": SCRATCH, "filmgate-shared-memory": "/dev/shm"}


@dataclass(frozen=True)
class IndexedJob:
    """The manifests of one attempt at a training. `run` labels them, and `job_uri` is the workers' `job.json`."""

    name: str
    run: str
    job_uri: str
    workers: int
    resources: Resources

    def job(self, launcher: Manifest) -> Manifest:
        """The Job's manifest, given that of the `launcher`, which is the train step's own pod.

        Its pods have the launcher's image, identity, environment and volumes, and go when the launcher is deleted.
        """
        spec = launcher["spec"]
        step = next(container for container in spec["containers"] if container["name"] == CONTAINER)
        mounts = [mount for mount in step.get("volumeMounts", []) if _is_inherited(mount)]
        mounted = {mount["name"] for mount in mounts}
        pod = {
            "restartPolicy": "Never",
            "subdomain": self.name,
            "containers": [self._container(step, mounts)],
            "nodeSelector": self.resources.node_selector,
            "tolerations": self.resources.tolerated(),
            "volumes": [
                *(volume for volume in spec.get("volumes", []) if volume["name"] in mounted),
                {"name": "filmgate-scratch", "emptyDir": {"sizeLimit": self.resources.disk}},
                # NCCL needs more shared memory than a container's 64 MB.
                {"name": "filmgate-shared-memory", "emptyDir": {"medium": "Memory"}},
            ],
            **{key: spec[key] for key in _POD_SETTINGS if key in spec},
        }
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": self._metadata("v1", "Pod", launcher),
            "spec": {
                "completionMode": "Indexed",
                "completions": self.workers,
                "parallelism": self.workers,
                # A worker cannot rejoin the others. The step starts another Job, which resumes from the checkpoint.
                "backoffLimit": 0,
                "ttlSecondsAfterFinished": 3600,
                # A sidecar would keep the pod from ever finishing.
                "template": {"metadata": {"labels": {"sidecar.istio.io/inject": "false"}}, "spec": pod},
            },
        }

    def service(self, job: Manifest) -> Manifest:
        """The manifest of the Service that gives each worker a host name. `job` is the created Job, which owns it."""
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

    def _container(self, step: Manifest, mounts: list[Manifest]) -> Manifest:
        """A worker's container, from the train step's own."""
        resources = self.resources
        limits = _stated({GPU: resources.gpus, "memory": resources.memory})
        requests = limits | _stated({"cpu": resources.cpus, "ephemeral-storage": resources.disk})
        own_mounts = [{"name": name, "mountPath": path} for name, path in _MOUNTS.items()]
        return {
            "name": CONTAINER,
            # Kubernetes expands $(NAME) in a command, and reads $$ as $.
            "command": ["python", "-P", "-m", "filmgate.components.train.worker", self.job_uri.replace("$", "$$")],
            "env": self._environment(step),
            "resources": {"limits": limits, "requests": requests},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [*mounts, *own_mounts],
            **{key: step[key] for key in _CONTAINER_SETTINGS if step.get(key)},
        }

    def _environment(self, step: Manifest) -> list[Manifest]:
        addresses = tuple(f"{self.name}-{index}.{self.name}:{PORT}" for index in range(self.workers))
        own = {
            "TF_CONFIG": Cluster(addresses).tf_config("$(WORKER_INDEX)"),
            "TMPDIR": SCRATCH,
            FAILURE_FILE: "/dev/termination-log",
        }
        variables = [
            variable
            for variable in step.get("env", [])
            if not variable["name"].startswith(_PLATFORM_VARIABLES) and variable["name"] not in own
        ]
        # Kubernetes expands only the variables that come earlier in the list.
        index = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX}']"}}
        variables.append({"name": "WORKER_INDEX", "valueFrom": index})
        variables += [{"name": name, "value": value} for name, value in own.items()]
        return variables


def _is_inherited(mount: Manifest) -> bool:
    """Whether the workers get one of the train step's volume mounts."""
    return not mount["name"].startswith(_PLATFORM_VOLUMES) and mount["mountPath"] not in _MOUNTS.values()


def _stated(amounts: dict[str, float | str | None]) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items() if amount}
