"""The launcher against a stand-in for the API server, which fails on demand as a real one cannot be made to."""

import json
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from filmgate.base.errors import InputError
from filmgate.components.train.launch import pods
from filmgate.components.train.launch.indexed_job import INDEX
from filmgate.config import ClusterConfig
from filmgate.hardware.placement import POD_NAME, POD_NAMESPACE
from tests.storage.servers import serving

STEP = {"metadata": {"name": "step", "uid": "1"}, "spec": {"containers": [{"name": "main", "image": "mine:1"}]}}
CHIEF = {"metadata": {"name": "chief", "annotations": {INDEX: "0"}}, "status": {"phase": "Succeeded"}}
JOB = {"metadata": {"name": "job", "uid": "2"}, "status": {"succeeded": 2}}


class Handler(BaseHTTPRequestHandler):
    """Answers for a Job that has succeeded. A call is named by its method and its resource, as `PATCH jobs`."""

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        resource, *rest = urlsplit(self.path).path.partition("/films/")[2].split("/")
        call = f"{self.command} {'log' if 'log' in rest else resource}"
        self.server.calls[call] += 1
        faults = self.server.faults.get(call)
        status = faults.pop(0) if faults else 200
        if status is None:  # the connection is cut
            return
        body = JOB
        if resource == "pods":
            body = STEP if rest else {"items": [CHIEF]}
        if status != 200:
            body = {"message": "the account cannot do that" if status == 403 else "injected"}
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = answer


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Follows a Job to its end through some faults, and gives the count of each call."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.calls = Counter()

    def point_at_the_stand_in(settings):
        settings.host = f"http://127.0.0.1:{server.server_port}"

    def run(faults):
        server.faults = faults
        pods.PodLauncher.in_this_pod(ClusterConfig(), "tonight")(str(tmp_path / "job.json"), 2)
        return server.calls

    monkeypatch.setattr(pods.config, "load_incluster_config", point_at_the_stand_in)
    monkeypatch.setenv(POD_NAMESPACE, "films")
    monkeypatch.setenv(POD_NAME, "step")
    with serving(server):
        yield run


@pytest.mark.parametrize(
    ("call", "fault"), [("PATCH jobs", 503), ("PATCH jobs", None), ("GET jobs", 500), ("POST jobs", 429)]
)
def test_a_passing_fault_is_tried_again(launch, call, fault):
    assert launch({call: [fault]})[call] == 2


def test_a_creation_whose_answer_was_lost_is_taken_as_done(launch):
    calls = launch({"POST jobs": [None, 409], "POST services": [500, 409]})
    assert calls["POST jobs"] == calls["POST services"] == 2


def test_a_log_that_cannot_be_read_holds_nothing_up(launch):
    assert launch({"GET log": [500]})["GET log"] == 1


def test_workers_are_not_run_without_a_lease(launch):
    with pytest.raises(InputError, match=r"deploy/rbac\.yaml"):
        launch({"PATCH jobs": [403]})
