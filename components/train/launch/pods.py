"""Runs a job's workers as the pods of a Kubernetes Job, and follows them to their end."""

import json
import math
import os
import signal
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Self

from kubernetes import client, config
from urllib3 import Retry
from urllib3.exceptions import HTTPError

from filmgate.components.train.launch.indexed_job import CONTAINER, INDEX, JOB_LABEL, RUN_LABEL, IndexedJob, Manifest
from filmgate.config import ClusterConfig
from filmgate.runtime import Failure, InputError, counted, fingerprint, say
from filmgate.runtime.placement import POD_NAME, POD_NAMESPACE

POLL_SECONDS = 2.0
REQUEST_SECONDS = 60
RESUME = "Another attempt resumes from the last checkpoint."


class PodLauncher:
    """Runs in the train step's own pod, with the rights of deploy/rbac.yaml."""

    def __init__(self, api: client.ApiClient, namespace: str, pod: str, cluster: ClusterConfig, run: str) -> None:
        self._batch, self._core = client.BatchV1Api(api), client.CoreV1Api(api)
        self._namespace, self._pod, self._cluster = namespace, pod, cluster
        self._run = fingerprint(run)
        self._last_line, self._last_read = "", time.monotonic()

    @classmethod
    def in_this_pod(cls, cluster: ClusterConfig, run: str) -> Self:
        settings = client.Configuration()
        config.load_incluster_config(settings)
        # Training outlasts a restart of the API server.
        settings.retries = Retry(8, backoff_factor=1, status_forcelist=(429, 502, 503, 504), raise_on_status=False)
        return cls(client.ApiClient(settings), os.environ[POD_NAMESPACE], os.environ[POD_NAME], cluster, run)

    def __call__(self, job_uri: str, count: int) -> None:
        plan = IndexedJob(f"filmgate-{uuid.uuid4().hex[:10]}", self._run, job_uri, count, self._cluster.train)
        with ExitStack() as stack:
            # A run that is stopped gets SIGTERM, which by default would leave the GPUs taken.
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before)
            self._delete_jobs()  # of an attempt that was killed outright
            stack.callback(self._clean_up)
            launcher = self._request(self._core.read_namespaced_pod, name=self._pod)
            job = self._request(self._batch.create_namespaced_job, body=plan.job(launcher))
            self._request(self._core.create_namespaced_service, body=plan.service(job))
            say(f"Train: started the Job {plan.name}, with {counted(count, 'worker')}")
            self._follow(plan)

    def _follow(self, plan: IndexedJob) -> None:
        deadline = time.monotonic() + 60 * self._cluster.start_minutes
        while True:
            # The Job is read first, so that the pods are at least as far on as it says.
            status = self._request(self._batch.read_namespaced_job, name=plan.name)["status"]
            pods = self._request(self._core.list_namespaced_pod, label_selector=f"{JOB_LABEL}={plan.name}")["items"]
            started = [pod for pod in pods if pod["status"]["phase"] != "Pending"]
            for pod in started:
                if _index(pod) == "0":
                    self._relay(pod["metadata"]["name"])
            if failures := [_failure(pod) for pod in pods if pod["status"]["phase"] == "Failed"]:
                # An input error explains the failures that follow from it.
                raise max(failures, key=lambda failure: failure.status)
            if status.get("failed"):
                raise Failure(f"A training worker's pod was deleted, as when its node is taken away. {RESUME}")
            if status.get("succeeded") == plan.workers:
                return
            if len(started) + status.get("succeeded", 0) < plan.workers and time.monotonic() > deadline:
                raise Failure(
                    f"Only {len(started)} of {plan.workers} training workers started within "
                    f"{self._cluster.start_minutes:g} minutes (cluster.start_minutes). {_pending_reasons(pods)}"
                )
            time.sleep(POLL_SECONDS)

    def _relay(self, pod: str) -> None:
        """Says the chief's new lines. Asking again for the recent ones outlasts cut connections and rotated logs."""
        now = time.monotonic()
        with suppress(client.ApiException, HTTPError):
            log = self._core.read_namespaced_pod_log(
                pod,
                self._namespace,
                container=CONTAINER,
                timestamps=True,
                since_seconds=math.ceil(now - self._last_read) + REQUEST_SECONDS,
                _preload_content=False,
                _request_timeout=REQUEST_SECONDS,
            )
            lines = [line.partition(" ") for line in log.data.decode(errors="replace").split("\n") if line]
            new = [(stamp, text) for stamp, _, text in lines if stamp > self._last_line]
            for self._last_line, text in new:
                say(text)
            self._last_read = now

    def _delete_jobs(self) -> None:
        """Kubernetes then deletes the pods and the Service, which a Job owns."""
        selector = f"{RUN_LABEL}={self._run}"
        self._request(
            self._batch.delete_collection_namespaced_job, label_selector=selector, propagation_policy="Background"
        )

    def _clean_up(self) -> None:
        with suppress(Failure):  # it must not hide how the training ended
            self._delete_jobs()

    def _request(self, operation: Callable[..., Any], **arguments: Any) -> Manifest:
        try:
            answer = operation(
                namespace=self._namespace, _preload_content=False, _request_timeout=REQUEST_SECONDS, **arguments
            )
            return json.loads(answer.data)
        except client.ApiException as error:
            said = error.body.decode(errors="replace") if isinstance(error.body, bytes) else error.body
            with suppress(ValueError, KeyError, TypeError):
                said = json.loads(said)["message"]
            if error.status == 403:
                raise InputError(
                    f"Kubernetes refuses: {said}. Training on several pods needs deploy/rbac.yaml."
                ) from None
            raise (InputError if error.status == 422 else Failure)(
                f"Kubernetes answers {error.status}: {said}"
            ) from None
        except HTTPError as error:
            raise Failure(f"Kubernetes cannot be reached: {error}") from None


def _index(pod: Manifest) -> str:
    return pod["metadata"]["annotations"][INDEX]


def _states(pod: Manifest, state: str) -> list[Manifest]:
    statuses = pod["status"].get("containerStatuses", [])
    return [status["state"][state] for status in statuses if state in status["state"]]


def _failure(pod: Manifest) -> Failure:
    ending = next(iter(_states(pod, "terminated")), {})
    message = (ending.get("message") or pod["status"].get("message") or "").strip()
    if ending.get("exitCode") == InputError.status and message:
        return InputError(message)
    reason = pod["status"].get("reason") or ending.get("reason") or "Error"
    return Failure(f"Training worker {_index(pod)} failed ({reason}). {RESUME}\n{message}".strip())


def _pending_reasons(pods: list[Manifest]) -> str:
    notes = [note for pod in pods for note in (*pod["status"].get("conditions", []), *_states(pod, "waiting"))]
    return " ".join(dict.fromkeys(note["message"] for note in notes if note.get("message")))
