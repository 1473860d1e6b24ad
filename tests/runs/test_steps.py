"""How steps behave in pods: what snapshot refuses, what a retry does, and what the webhook is told."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from filmgate.base.errors import Failure, InputError
from filmgate.components.notify.stage import notify
from filmgate.components.notify.stage import step as notify_step
from filmgate.config import load_config
from filmgate.config.cluster import ClusterConfig
from filmgate.hardware.placement import PLACEMENT, Placement
from filmgate.registry.documents import Outcome
from filmgate.registry.verdict import Verdict
from filmgate.registry.versions import Registry
from filmgate.runs.journal import Journal
from tests.kit import shell
from tests.storage.servers import free_port, serving

IN_A_BUCKET = "data: {train: gs://films/train}"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response_only(next(self.server.statuses, 200))
        self.end_headers()


@pytest.fixture
def hook():
    with serving(HTTPServer(("127.0.0.1", 0), Hook)) as server:
        server.messages, server.statuses, server.url = [], iter([]), f"http://127.0.0.1:{server.server_port}/secret"
        yield server


@pytest.fixture
def journal(project):
    return Journal(project.workdir, "tonight")


def fail(journal, step, error):
    with pytest.raises((SystemExit, type(error))) as ending, journal.step(step):
        raise error
    return ending.value


def test_in_a_pod_snapshot_refuses_local_paths(project, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert project.with_data(videos=1, test=1).snapshot().sources, "`filmgate run` in a notebook's pod is a local run"
    monkeypatch.setenv(PLACEMENT, Placement().model_dump_json())
    with pytest.raises(InputError, match=r"(?s)workdir is the local path.*data\.train is.*data\.test is"):
        project.snapshot()


def test_other_hardware_than_was_compiled_in_is_refused():
    placement = Placement(cluster=ClusterConfig(train={"gpus": 4, "memory": "8Gi"}))
    for overrides in ([], ["cluster.train.gpus=4"]):
        placement.admit(load_config(IN_A_BUCKET, overrides), "gs://films/work")
    with pytest.raises(InputError, match=r"cluster\.train\.gpus is 1, but the pipeline was compiled with 4"):
        placement.admit(load_config(IN_A_BUCKET, ["cluster.train.gpus=1"]), "gs://films/work")


def test_a_retry_repeats_a_refusal_without_working_but_tries_a_failure_again(project, journal):
    assert fail(journal, "train", Failure("lost")).code == 1
    assert fail(journal, "train", InputError("bad data")).code == 2
    worked = []
    with pytest.raises(SystemExit, match="2"), journal.step("train"):
        worked.append("the retry")
    with Journal(project.workdir, "tomorrow").step("train"):
        worked.append("the next run")
    assert worked == ["the next run"]


def test_the_webhook_is_told_a_rejection_and_then_that_nothing_changed(project, journal, hook):
    snapshot = project.with_data(videos=1, test=1).snapshot(webhook=hook.url)
    assert hook.url not in snapshot.model_dump_json()
    verdict = Verdict(
        passed=False,
        reason="Worse on <!channel>.",
        metric="gap",
        videos=1,
        has_champion=False,
        checks=[],
        comparisons=[],
        slices=[],
    )
    outcome = Outcome(key=snapshot.key, model="m", candidate=project.workdir, verdict=verdict, videos={})
    Registry(project.registry).record(outcome)
    for step in ("snapshot", "preprocess", "train", "evaluate", "push"):
        with journal.step(step) as publish:
            publish(snapshot)
    notify_step(project.config_file(webhook=hook.url), project.workdir, "", journal.run)
    with (later := Journal(project.workdir, "tomorrow")).step("snapshot") as publish:
        publish(project.snapshot())
    notify(later, hook.url)

    assert [(each["run"], each["status"]) for each in hook.messages] == [
        ("tonight", "rejected"),
        ("tomorrow", "unchanged"),
    ]
    assert hook.messages[0]["text"] == (
        "filmgate: Not shipped. It did not pass the gate. Worse on &lt;!channel&gt;. There is no champion."
    )
    assert hook.messages[0]["reason"] == verdict.reason


@pytest.mark.parametrize(("error", "told"), [(None, "may have been killed"), (KeyError("bug"), "KeyError: 'bug'")])
def test_a_lost_pod_and_a_crash_are_told_and_fail_the_run(project, journal, hook, error, told):
    fail(journal, "snapshot", Failure("a fault that a retry outlasted"))
    with journal.step("snapshot") as publish:
        publish(project.with_data(videos=1, test=1).snapshot())
    if error:
        fail(journal, "preprocess", error)
    hook.statuses = iter([503])
    with pytest.raises(Failure, match=told):
        notify(journal, hook.url)
    first, again = hook.messages
    assert (first, again["status"], again["step"]) == (again, "failed", "preprocess")
    assert told in again["error"]


def test_a_webhook_that_is_down_is_a_warning_that_keeps_its_secret(journal, capsys):
    with pytest.raises(Failure, match="Failed in snapshot"):
        notify(journal, f"http://127.0.0.1:{free_port()}/secret")
    said = capsys.readouterr().err
    assert "webhook was not reached" in said
    assert "secret" not in said


def test_a_local_run_tells_of_bad_data(project, hook):
    config = project.config_file(webhook=hook.url)
    answer = shell("run", "--config", config, "--workdir", project.workdir, "--json")
    [message] = hook.messages
    assert (answer.status, message["status"], message["step"]) == (2, "failed", "snapshot")
    assert message["error"] == answer.json["error"]
    assert "No file matches" in message["error"]
    assert not [path for path in Path(project.workdir).rglob("*.*") if "/secret" in path.read_text()]
