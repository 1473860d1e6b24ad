"""Runs and schedules on a Kubeflow Pipelines server."""

import json
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import kfp
import requests
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from filmgate.base.errors import Failure, InputError
from filmgate.base.redaction import redacted
from filmgate.pipeline.graph import compile_to_yaml
from filmgate.pipeline.remote import RunRequest, Server, refusal

OLDEST_SERVER = (2, 14)
"""The tests check the compiled pipeline against this version's protos."""
REQUEST_SECONDS = 10


class KubeflowServer(Server):
    """The Kubeflow Pipelines server at an address. `token` is a bearer token, if it needs one."""

    def __init__(self, endpoint: str, namespace: str | None, token: str | None) -> None:
        self._endpoint = endpoint.rstrip("/")
        self._namespace = namespace
        self._token = token

    @cached_property
    def _client(self) -> kfp.Client:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return kfp.Client(host=self._endpoint, existing_token=self._token)

    def run_page(self, run: str) -> str:
        return f"{self._endpoint}/#/runs/details/{run}"

    def schedule_page(self, schedule: str) -> str:
        return f"{self._endpoint}/#/recurringrun/details/{schedule}"

    def check(self) -> str:
        version = self._version()
        numbers = re.match(r"v?(\d+)\.(\d+)", version)
        if numbers and tuple(map(int, numbers.groups())) < OLDEST_SERVER:
            oldest = ".".join(map(str, OLDEST_SERVER))
            raise InputError(f"{self._endpoint} is Kubeflow Pipelines {version}, and filmgate needs {oldest} or later")
        with self._api_errors():  # the health check needs no token
            self._client.list_experiments(page_size=1, namespace=self._namespace)
        shown = version if numbers else "of a version that it does not tell"
        return f"Kubeflow Pipelines {shown} at {self._endpoint}"

    def _version(self) -> str:
        """The server's version, or "". KFP's client drops it from the health check's answer."""
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        # Over plain http the token must stay on this machine, whatever proxy the environment names.
        proxies = {"http": "", "all": ""} if self._token and self._endpoint.startswith("http://") else {}
        try:
            health = requests.get(
                f"{self._endpoint}/apis/v2beta1/healthz",
                headers=headers,
                proxies=proxies,
                timeout=REQUEST_SECONDS,
                allow_redirects=False,
            )
            if health.status_code != 200:
                raise refusal(self._endpoint, health.status_code, health.reason)
            answer = health.json()
            # The API server and the UI's proxy give it different names.
            return str(answer.get("tag_name") or answer.get("apiServerTagName") or "")
        except (requests.RequestException, AttributeError) as error:
            raise Failure(f"No Kubeflow Pipelines server answers at {self._endpoint}: {error}") from None

    def submit(self, request: RunRequest) -> str:
        with self._api_errors(), self._run_arguments(request) as arguments:
            return str(self._client.run_pipeline(**arguments).run_id)

    def state(self, run: str) -> str | None:
        with self._api_errors():
            return self._client.get_run(run).state

    def schedule(self, request: RunRequest, cron: str) -> tuple[str, bool]:
        """Makes a new schedule and deletes those of its name, since KFP cannot change one."""
        with self._api_errors(), self._run_arguments(request) as arguments:
            old = list(self._schedules(request.name, arguments["experiment_id"]))
            # The new one comes first, so that a failure never leaves none.
            new = self._client.create_recurring_run(
                **arguments, cron_expression=cron, enabled=True, no_catchup=True, max_concurrency=1
            )
            for identifier in old:
                self._client.delete_recurring_run(identifier)
        return new.recurring_run_id, bool(old)

    def _schedules(self, name: str, experiment: str) -> Iterator[str]:
        """The ids of an experiment's schedules that have this name."""
        page_token = ""
        while True:
            page = self._client.list_recurring_runs(page_token=page_token, page_size=100, experiment_id=experiment)
            for schedule in page.recurring_runs or []:
                if schedule.display_name == name:
                    yield schedule.recurring_run_id
            page_token = page.next_page_token
            if not page_token:
                return

    @contextmanager
    def _run_arguments(self, request: RunRequest) -> Iterator[dict[str, Any]]:
        """Compiles the pipeline to a temporary file, and yields the arguments that runs and schedules share."""
        experiment = self._client.create_experiment(request.experiment, namespace=self._namespace)
        with tempfile.TemporaryDirectory() as folder:
            package = Path(folder, "pipeline.yaml")
            package.write_bytes(compile_to_yaml(request.placement, request.parameters["image"]))
            yield {
                "experiment_id": experiment.experiment_id,
                "job_name": request.name,
                "pipeline_package_path": str(package),
                "params": request.parameters,
                "service_account": request.service_account,
            }

    @contextmanager
    def _api_errors(self) -> Iterator[None]:
        try:
            with redirect_stdout(sys.stderr):  # the client prints links
                yield
        except ApiException as error:
            message = error.body or error.reason
            with suppress(ValueError, KeyError, TypeError):
                message = json.loads(message)["message"]
            raise refusal(self._endpoint, error.status, redacted(str(message), [self._token or ""])) from None
        except (HTTPError, TimeoutError) as error:
            raise Failure(f"No Kubeflow Pipelines server answers at {self._endpoint}: {error}") from None
