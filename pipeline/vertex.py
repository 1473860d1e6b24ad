"""Runs and schedules on Vertex AI Pipelines.

It uses the SDK's service clients. The SDK's `PipelineJob` would also try to make a bucket and to change its IAM policy.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from posixpath import basename
from typing import Any

import requests
import yaml
from google.api_core.exceptions import GoogleAPICallError
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import aiplatform_v1 as vertex
from google.protobuf.struct_pb2 import Value

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.hardware.placement import STEPS_WITH_HARDWARE, Placement
from filmgate.pipeline.graph import compile_to_yaml
from filmgate.pipeline.remote import RunRequest, Server, refusal
from filmgate.storage.objects import is_passing_sign_in_fault

REQUEST_SECONDS = 60
ARTIFACTS = "vertex"
"""Vertex's pipeline root, within the work folder."""


def require_known_accelerators(placement: Placement) -> None:
    """Raises `InputError` if a step asks for a kind of GPU that Vertex does not have."""
    known = [name for name in vertex.AcceleratorType.__members__ if name.startswith("NVIDIA_")]
    for step in STEPS_WITH_HARDWARE:
        name = getattr(placement.cluster, step).accelerator
        if name is not None and name not in known:
            raise InputError(f"cluster.{step}.accelerator: expected one of {', '.join(known)}; got {name}")


class VertexServer(Server):
    """Vertex AI Pipelines in one project and region. `endpoint`, if given, replaces the region's own address."""

    def __init__(self, project: str, region: str, endpoint: str | None) -> None:
        self._project = project
        self._region = region
        self._parent = f"projects/{project}/locations/{region}"
        self._endpoint = (endpoint or f"https://{region}-aiplatform.googleapis.com").rstrip("/")
        options = {
            "transport": "rest",
            "client_options": {"api_endpoint": self._endpoint},
            # A token never travels in the clear.
            "credentials": AnonymousCredentials() if self._endpoint.startswith("http://") else None,
        }
        with self._api_errors():
            self._runs = vertex.PipelineServiceClient(**options)  # type: ignore[arg-type]
            self._schedules = vertex.ScheduleServiceClient(**options)  # type: ignore[arg-type]

    def run_page(self, run: str) -> str:
        return self._page("runs", run)

    def schedule_page(self, schedule: str) -> str:
        return self._page("schedules", schedule)

    def submit(self, request: RunRequest) -> str:
        job_request = self._job_request(request)
        job_request.pipeline_job_id = f"filmgate-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
        with self._api_errors():
            job = self._runs.create_pipeline_job(job_request, timeout=REQUEST_SECONDS)
        return basename(job.name)

    def state(self, run: str) -> str:
        with self._api_errors():
            job = self._runs.get_pipeline_job(name=f"{self._parent}/pipelineJobs/{run}", timeout=REQUEST_SECONDS)
        return job.state.name.removeprefix("PIPELINE_STATE_").replace("CANCELLED", "CANCELED")

    def schedule(self, request: RunRequest, cron: str) -> tuple[str, bool]:
        schedule = vertex.Schedule(
            display_name=request.name,
            cron=cron.partition(" ")[2],  # without the seconds
            create_pipeline_job_request=self._job_request(request),
            max_concurrent_run_count=1,
            # The limit above is only on starting runs.
            max_concurrent_active_run_count=1,
        )
        with self._api_errors():
            listed = self._schedules.list_schedules(parent=self._parent, timeout=REQUEST_SECONDS)
            old = [other.name for other in listed if other.display_name == request.name and _runs_filmgate(other)]
            # The new one comes first, so that a failure never leaves none.
            new = self._schedules.create_schedule(parent=self._parent, schedule=schedule, timeout=REQUEST_SECONDS)
            for name in old:
                self._schedules.delete_schedule(name=name, timeout=REQUEST_SECONDS)
        return basename(new.name), bool(old)

    def check(self) -> str:
        with self._api_errors():
            self._runs.list_pipeline_jobs({"parent": self._parent, "page_size": 1}, timeout=REQUEST_SECONDS)
        return f"Vertex AI Pipelines in {self._parent}"

    def _job_request(self, request: RunRequest) -> vertex.CreatePipelineJobRequest:
        runtime = vertex.PipelineJob.RuntimeConfig(
            gcs_output_directory=storage.join(request.parameters["workdir"], ARTIFACTS),
            parameter_values={name: Value(string_value=text) for name, text in request.parameters.items() if text},
        )
        job = vertex.PipelineJob(
            display_name=request.name,
            pipeline_spec=yaml.safe_load(compile_to_yaml(request.placement, request.parameters["image"])),
            runtime_config=runtime,
            service_account=request.service_account,
        )
        return vertex.CreatePipelineJobRequest(parent=self._parent, pipeline_job=job)

    def _page(self, kind: str, name: str) -> str:
        place = f"vertex-ai/locations/{self._region}/pipelines/{kind}/{name}"
        return f"https://console.cloud.google.com/{place}?project={self._project}"

    @contextmanager
    def _api_errors(self) -> Iterator[None]:
        try:
            yield
        except GoogleAPICallError as error:
            raise refusal(self._endpoint, error.code, error.message) from None
        except GoogleAuthError as error:
            kind = Failure if is_passing_sign_in_fault(error) else InputError
            raise kind(f"Cannot sign in to Google Cloud: {error}") from None
        except requests.RequestException as error:
            raise Failure(f"Vertex AI does not answer at {self._endpoint}: {error}") from None


def _runs_filmgate(schedule: vertex.Schedule) -> bool:
    """Whether a schedule is of our pipeline. Another's in the same project may have the same name."""
    spec: Any = schedule.create_pipeline_job_request.pipeline_job.pipeline_spec
    return bool(spec) and spec.get("pipelineInfo", {}).get("name") == "filmgate"
