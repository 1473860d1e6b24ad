"""Runs and schedules on a Kubeflow Pipelines server."""

import json
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kfp
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from filmgate.pipeline.graph import compile_to_yaml
from filmgate.runtime import Failure, InputError, say
from filmgate.runtime.placement import Placement

POLL_SECONDS = 10.0
MOST_MISSED_POLLS = 30
ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")


@dataclass(frozen=True)
class RunRequest:
    """What to run on a server."""

    name: str
    experiment: str
    service_account: str | None
    placement: Placement
    parameters: dict[str, str]


class Server:
    def __init__(self, endpoint: str, namespace: str | None, token: str | None) -> None:
        self._endpoint, self._namespace = endpoint.rstrip("/"), namespace
        with self._api_errors(), warnings.catch_warnings(action="ignore", category=FutureWarning):
            self._client = kfp.Client(host=endpoint, existing_token=token)

    def page(self, kind: str, identifier: str) -> str:
        return f"{self._endpoint}/#/{kind}/details/{identifier}"

    def submit(self, request: RunRequest) -> str:
        """The run's id."""
        with self._api_errors(), self._run_arguments(request) as description:
            return str(self._client.run_pipeline(**description).run_id)

    def wait(self, run: str) -> str:
        """The state in which a run ends. KFP's own wait never returns for a cancelled run, nor outlasts a fault."""
        state, missed = None, 0
        while True:
            try:
                with self._api_errors():
                    now = self._client.get_run(run).state
                if now != state and now:
                    say(f"Run {run}: {now.lower()}")
                state, missed = now, 0
            except Failure as failure:
                if isinstance(failure, InputError) or (missed := missed + 1) > MOST_MISSED_POLLS:
                    raise
            if state in ENDED:
                return str(state)
            time.sleep(POLL_SECONDS)

    def schedule(self, request: RunRequest, cron: str) -> tuple[str, bool]:
        """The schedule's id, and whether it replaces another. KFP cannot change one."""
        with self._api_errors(), self._run_arguments(request) as description:
            old = list(self._schedules(request.name, description["experiment_id"]))
            # The new one comes first, so that a failure never leaves none.
            new = self._client.create_recurring_run(
                **description, cron_expression=cron, enabled=True, no_catchup=True, max_concurrency=1
            )
            for identifier in old:
                self._client.delete_recurring_run(identifier)
        return new.recurring_run_id, bool(old)

    def _schedules(self, name: str, experiment: str) -> Iterator[str]:
        token = ""
        while True:
            page = self._client.list_recurring_runs(page_token=token, page_size=100, experiment_id=experiment)
            yield from (each.recurring_run_id for each in page.recurring_runs or [] if each.display_name == name)
            if not (token := page.next_page_token):
                return

    @contextmanager
    def _run_arguments(self, request: RunRequest) -> Iterator[dict[str, Any]]:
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
            said = error.body or error.reason
            with suppress(ValueError, KeyError, TypeError):
                said = json.loads(said)["message"]
            kind = InputError if error.status in (400, 401, 403, 404) else Failure
            raise kind(f"{self._endpoint} answers {error.status}: {said!s:.500}") from None
        except (HTTPError, TimeoutError) as error:
            raise Failure(f"No Kubeflow Pipelines server answers at {self._endpoint}: {error}") from None
