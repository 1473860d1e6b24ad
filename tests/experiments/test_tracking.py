from base64 import b64decode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from filmgate.components.evaluate.stage import evaluate
from filmgate.components.notify.stage import notify
from filmgate.components.notify.stage import step as notify_step
from filmgate.components.push.stage import push
from filmgate.config import load_config
from filmgate.runs.journal import Journal
from filmgate.runs.tracking import Tracked, track
from tests.storage.servers import free_port, serving


@pytest.fixture(autouse=True)
def mlflow(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    return pytest.importorskip("mlflow")


@pytest.mark.slow
def test_a_run_is_tracked_once_with_its_settings_curves_verdict_and_report(project, mlflow):
    uri, journal = (project.folder / "mlruns").as_uri(), Journal(project.workdir, "tonight")
    snapshot, dataset, training = project.with_data().train(tracking={"uri": uri})
    outcome = push(snapshot, evaluation := evaluate(snapshot, dataset, training))
    manifests = snapshot, dataset, training, evaluation, outcome
    for step, manifest in zip(("snapshot", "preprocess", "train", "evaluate", "push"), manifests, strict=True):
        journal.keep(step, manifest)
    notify(journal, None)
    notify(journal, None)

    client = mlflow.MlflowClient(uri)
    [run] = client.search_runs([client.get_experiment_by_name("filmgate").experiment_id])
    assert (run.data.params["train.epochs"], run.data.tags["filmgate.status"]) == ("2", outcome.status)
    assert run.data.metrics["test/gap"] == outcome.verdict.metrics["gap"]
    curve = [(point.step, point.value) for point in client.get_metric_history(run.info.run_id, "epoch/validate/gap")]
    assert curve == [(epoch.step, epoch.validation["gap"]) for epoch in training.main.history]
    assert {file.path for file in client.list_artifacts(run.info.run_id)} == {"verdict.json", "report.html"}
    assert project.snapshot().unchanged, "tracking is no part of a run's key"


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.logins.add(b64decode(self.headers["Authorization"].removeprefix("Basic ")))
        self.send_error(403)


def test_credentials_in_the_uri_reach_the_server_and_not_the_snapshot(project, capsys):
    with serving(HTTPServer(("127.0.0.1", 0), Refusing)) as server:
        server.logins = set()
        project.with_data(videos=1, test=1).set(tracking={"uri": f"http://me:hush@127.0.0.1:{server.server_port}"})
        snapshot = project.snapshot()
        Journal(project.workdir, "tonight").keep("snapshot", snapshot)
        with pytest.raises(SystemExit):  # the run got no further than its snapshot
            notify_step(project.config_file(), project.workdir, "", "tonight")
    assert server.logins == {b"me:hush"}
    assert "hush" not in snapshot.model_dump_json() + capsys.readouterr().err


def test_a_server_that_is_down_is_a_warning(project, capsys):
    config = load_config(project.config_file(tracking={"uri": f"http://127.0.0.1:{free_port()}"}))
    track(config.tracking, Tracked("tonight", "pushed", config))
    assert "the run was not tracked" in capsys.readouterr().err
