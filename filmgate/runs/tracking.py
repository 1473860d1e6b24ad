"""Sends a run to MLflow. A tracking fault never fails a run."""

import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from filmgate import storage
from filmgate.base.console import warn
from filmgate.base.redaction import credentials_in, hiding
from filmgate.config import Config
from filmgate.config.experiments import TrackingConfig
from filmgate.config.section import flattened
from filmgate.registry import Verdict
from filmgate.runs.manifests import REPORT, Phase, Training

# MLflow would report its own use to its makers, and wait minutes for a server that is down. The user's values win.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_NAME_TAG = "filmgate.run"


@dataclass(frozen=True)
class Tracked:
    """What MLflow is told of one run or one trial."""

    name: str
    status: str
    config: Config
    training: Training | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    verdict: Verdict | None = None
    report: str | None = None
    """Where the report is."""
    reason: str = ""


def track(settings: TrackingConfig, run: Tracked) -> None:
    """Sends a run to the server that `settings` names, once. Any fault is only a warning."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    try:
        with hiding(credentials_in(settings.uri)):
            _send(settings, run)
    except ImportError as error:
        warn(f"the run was not tracked, since {error.name} is not installed: add filmgate's mlflow extra")
    except Exception as error:
        warn(f"the run was not tracked: {type(error).__name__}: {error!s:.200}")


def _send(settings: TrackingConfig, run: Tracked) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(settings.uri)
    experiment = client.get_experiment_by_name(settings.experiment)
    experiment_id = experiment.experiment_id if experiment else client.create_experiment(settings.experiment)
    # A step may be retried, and a finished training asked for again.
    if client.search_runs([experiment_id], f"tags.`{_NAME_TAG}` = '{run.name}' and attributes.status != 'RUNNING'"):
        return

    tags = {_NAME_TAG: run.name, "filmgate.status": run.status, "mlflow.note.content": run.reason[:5000]}
    run_id = client.create_run(experiment_id, tags=tags, run_name=run.name).info.run_id
    milliseconds = round(1000 * time.time())
    parameters = run.config.model_dump(mode="json", exclude={"webhook"}, exclude_defaults=True)
    if run.training:
        parameters["model"] = run.training.architecture.model_dump(mode="json")
    client.log_batch(
        run_id,
        metrics=[Metric(name, value, milliseconds, step) for name, value, step in _points(run)],
        params=[Param(key, str(value)[:6000]) for key, value in flattened(parameters).items()],
    )
    try:
        if run.verdict:
            client.log_dict(run_id, run.verdict.model_dump(mode="json"), "verdict.json")
        if run.report:
            client.log_text(run_id, storage.read_bytes(run.report).decode(), REPORT)
    finally:
        client.set_terminated(run_id, "FAILED" if run.status == "failed" else "FINISHED")


def _points(run: Tracked) -> Iterator[tuple[str, float, int]]:
    """The name, the value and the step of each metric to log."""
    for name, value in run.metrics.items():
        yield name, value, 0
    if run.training:
        yield from _curve_points("epoch", run.training.main)
        if run.training.fine_tuning:
            yield from _curve_points("fine_tuning", run.training.fine_tuning)


def _curve_points(prefix: str, phase: Phase) -> Iterator[tuple[str, float, int]]:
    for epoch in phase.history:
        yield f"{prefix}/train/loss", epoch.loss, epoch.step
        yield f"{prefix}/learning_rate", epoch.learning_rate, epoch.step
        for name, value in epoch.validation.items():
            yield f"{prefix}/validate/{name}", value, epoch.step
