"""Runs a job's workers as the pods of a Kubernetes Job, and follows them to their end."""

import math
import os
import re
import signal
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self

from kubernetes import client, config
from urllib3.exceptions import HTTPError

from filmgate.base.console import counted, say, warn
from filmgate.base.errors import Failure, InputError
from filmgate.base.fingerprints import fingerprint
from filmgate.components.train.launch.api import REQUEST_SECONDS, Conflict, request
from filmgate.components.train.launch.indexed_job import CONTAINER, INDEX, JOB_LABEL, RUN_LABEL, IndexedJob, Manifest
from filmgate.components.train.launch.relaunch import WorkerLost, until_trained
from filmgate.config import ClusterConfig
from filmgate.hardware.placement import POD_NAME, POD_NAMESPACE

POLL_SECONDS = 2.0
LEASE_SECONDS = 300
"""Kubernetes ends the workers when the step has been silent for so long."""


class PodLauncher:
    """Called with a job's location and a number of workers, it runs them as pods until the job is trained.

    It runs in the train step's own pod, with the rights of deploy/rbac.yaml.
    """

    def __init__(self, api: client.ApiClient, namespace: str, pod: str, cluster: ClusterConfig, run: str) -> None:
        self._batch = client.BatchV1Api(api)
        self._core = client.CoreV1Api(api)
        self._namespace = namespace
        self._pod = pod
        self._cluster = cluster
        self._run = fingerprint(run)
        self._last_log_stamp = ""
        self._log_read_at = time.monotonic()
        self._warned: set[str] = set()

    @classmethod
    def in_this_pod(cls, cluster: ClusterConfig, run: str) -> Self:
        """A launcher with the credentials, the namespace and the name of the pod that this process is in."""
        settings = client.Configuration()
        config.load_incluster_config(settings)
        return cls(client.ApiClient(settings), os.environ[POD_NAMESPACE], os.environ[POD_NAME], cluster, run)

    def __call__(self, job_uri: str, count: int) -> None:
        with ExitStack() as stack:
            # By default, SIGTERM would leave the GPUs taken until the lease ran out.
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before)
            stack.callback(self._clean_up)
            until_trained(partial(self._attempt, job_uri, count), job_uri, self._cluster.retries)

    def _attempt(self, job_uri: str, count: int) -> None:
        self._delete_jobs()  # of the last attempt, or of a step that was killed outright
        plan = IndexedJob(f"filmgate-{uuid.uuid4().hex[:10]}", self._run, job_uri, count, self._cluster.train)
        launcher = self._request(self._core.read_namespaced_pod, name=self._pod)
        began = time.monotonic()
        # The name is new, so a conflict is with this step's own earlier try, whose answer was lost.
        try:
            job = self._request(self._batch.create_namespaced_job, body=plan.job(launcher))
        except Conflict:
            job = self._request(self._batch.read_namespaced_job, name=plan.name)
        with suppress(Conflict):
            self._request(self._core.create_namespaced_service, body=plan.service(job))
        say(f"Train: started the Job {plan.name}, with {counted(count, 'worker')}")
        self._follow(plan, began)

    def _follow(self, plan: IndexedJob, began: float) -> None:
        """Polls the Job, passing the chief's log on, until every worker has succeeded. Raises if one does not."""
        renewed_at_age = -math.inf
        while True:
            age = time.monotonic() - began
            if age > renewed_at_age + LEASE_SECONDS / 10:
                self._renew_lease(plan, age)
                renewed_at_age = age
            # The Job is read first, so that the pods are at least as far on as it says.
            status = self._request(self._batch.read_namespaced_job, name=plan.name)["status"]
            pods = self._request(self._core.list_namespaced_pod, label_selector=f"{JOB_LABEL}={plan.name}")["items"]
            started = [pod for pod in pods if pod["status"]["phase"] != "Pending"]
            for pod in started:
                if _index(pod) == "0":
                    self._relay(pod["metadata"]["name"])

            _raise_if_failed(status, pods)
            succeeded = status.get("succeeded", 0)
            if succeeded == plan.workers:
                return
            if len(started) + succeeded < plan.workers:
                self._check_start(plan, pods, len(started), age)
            time.sleep(POLL_SECONDS)

    def _check_start(self, plan: IndexedJob, pods: list[Manifest], started: int, age: float) -> None:
        """While some workers have not started: raises if they never can, or have taken too long."""
        refusal = self._refusal(plan) if len(pods) < plan.workers else ""
        if age > 60 * self._cluster.start_minutes:
            raise Failure(
                f"Only {started} of {plan.workers} training workers started within "
                f"{self._cluster.start_minutes:g} minutes (cluster.start_minutes). "
                f"{refusal or _pending_reasons(pods)}"
            )

    def _renew_lease(self, plan: IndexedJob, age: float) -> None:
        """Moves the Job's deadline on. Terminating a run neither passes SIGTERM to the step nor deletes its pod."""
        lease = {"spec": {"activeDeadlineSeconds": math.ceil(age + LEASE_SECONDS)}}
        self._request(self._batch.patch_namespaced_job, name=plan.name, body=lease)

    def _refusal(self, plan: IndexedJob) -> str:
        """Why a pod was not made, which only the Job's events tell. A quota may free up, but a policy will not."""
        selector = f"involvedObject.name={plan.name},reason=FailedCreate"
        events = self._request(self._core.list_namespaced_event, field_selector=selector)["items"]
        if not events:
            return ""
        reason = re.sub(r'^Error creating: (pods "\S+" is forbidden: )?', "", events[-1]["message"])
        refusal = f"Kubernetes refuses a worker's pod: {reason}"
        if re.search(r"violates PodSecurity|denied (the )?request|must specify|usage per (Container|Pod)", reason):
            raise InputError(refusal)
        self._warn_once(refusal)
        return refusal

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    def _relay(self, pod: str) -> None:
        """Prints a pod's new log lines. Asking again for the recent ones outlasts cut connections and rotated logs."""
        now = time.monotonic()
        # It is not retried here: waiting for one node's log would let the lease run out.
        with suppress(client.ApiException, HTTPError):
            log = self._core.read_namespaced_pod_log(
                pod,
                self._namespace,
                container=CONTAINER,
                timestamps=True,
                since_seconds=math.ceil(now - self._log_read_at) + REQUEST_SECONDS,
                _preload_content=False,
                _request_timeout=REQUEST_SECONDS,
            )
            printed_until = self._last_log_stamp
            for line in log.data.decode(errors="replace").split("\n"):
                stamp, _, text = line.partition(" ")
                if stamp > printed_until:
                    self._last_log_stamp = stamp
                    say(text)
            self._log_read_at = now

    def _delete_jobs(self) -> None:
        """Deletes this run's Jobs. Kubernetes then deletes the pods and the Service, which a Job owns."""
        selector = f"{RUN_LABEL}={self._run}"
        self._request(
            self._batch.delete_collection_namespaced_job, label_selector=selector, propagation_policy="Background"
        )

    def _clean_up(self) -> None:
        with suppress(Failure):  # it must not hide how the training ended
            self._delete_jobs()

    def _request(self, operation: Callable[..., Any], **arguments: Any) -> Manifest:
        return request(operation, namespace=self._namespace, **arguments)


def _index(pod: Manifest) -> str:
    return pod["metadata"]["annotations"][INDEX]


def _states(pod: Manifest, state: str) -> list[Manifest]:
    """The details of each of a pod's containers that is in this state, such as "waiting"."""
    statuses = pod["status"].get("containerStatuses", [])
    return [status["state"][state] for status in statuses if state in status["state"]]


def _raise_if_failed(job_status: Manifest, pods: list[Manifest]) -> None:
    failures = [_failure(pod) for pod in pods if pod["status"]["phase"] == "Failed"]
    if failures:
        # An input error explains the failures that follow from it.
        raise max(failures, key=lambda failure: failure.status)
    if any(condition.get("reason") == "DeadlineExceeded" for condition in job_status.get("conditions", [])):
        raise WorkerLost(f"Kubernetes ended the workers, having not heard from this step for {LEASE_SECONDS} s.")
    if job_status.get("failed"):
        raise WorkerLost("A training worker's pod was deleted, as when its node is taken away.")


def _failure(pod: Manifest) -> Failure:
    endings = _states(pod, "terminated")
    ending = endings[0] if endings else {}
    message = (ending.get("message") or pod["status"].get("message") or "").strip()
    if ending.get("exitCode") == InputError.status and message:
        return InputError(message)
    reason = pod["status"].get("reason") or ending.get("reason") or "Error"
    return WorkerLost(f"Training worker {_index(pod)} failed ({reason}).\n{message}".strip())


def _pending_reasons(pods: list[Manifest]) -> str:
    """What Kubernetes says of why the pods have not started, each message once."""
    notes = []
    for pod in pods:
        notes += pod["status"].get("conditions", [])
        notes += _states(pod, "waiting")
    messages = [note["message"] for note in notes if note.get("message")]
    return " ".join(dict.fromkeys(messages))
