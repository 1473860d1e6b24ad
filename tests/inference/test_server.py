import base64
import io
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import filmgate
from filmgate import storage
from filmgate.inference.server import following
from filmgate.registry import Registry, decisions
from filmgate.sources.records.encode import encode
from filmgate.sources.records.tfrecord import frame
from tests.inference.serving import Client, served
from tests.kit import FRAMES, VIDEOS, Project, cli, command

pytestmark = pytest.mark.slow

CLIPS = list(FRAMES.videos("asked", 16))
UPLOADS = [("a.tfrecord", frame(encode(video))) for video in CLIPS]
FRAME = {"frames": CLIPS[0].frames[:6].tolist(), "lengths": 6}


def b64(video):
    return {"b64": base64.b64encode(encode(video)).decode()}


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def metrics(server):
    families = text_string_to_metric_families(server.get("/metrics").text)
    return {(x.name.removeprefix("filmgate_"), *x.labels.values()): x.value for each in families for x in each.samples}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = (
        Project(tmp_path_factory.mktemp("serve")).with_data(FRAMES).set(model={"type": "logistic", "hidden": None})
    )
    for epochs, rate in (1, 0.0005), (6, 0.05):
        assert project.run(train={"epochs": epochs, "learning_rate": rate}).status == "pushed"
    return project


@pytest.fixture(scope="module")
def server(project):
    with served(project.registry, upload_bytes=1 << 20) as client:
        yield client


def test_callers_who_come_together_each_get_their_own_answer(project, server):
    expected = filmgate.load(project.registry).scores([video.frames for video in CLIPS])
    best = np.argsort(-expected, axis=1)

    def ask(at):
        client = Client(server.url, None)
        (tagged,) = client.tag(UPLOADS[at], top_k=10).json()["videos"]
        (row,) = client.predict(instances=[b64(CLIPS[at])]).json()["predictions"]
        tensors = {"frames": [CLIPS[at].frames.tolist()], "lengths": [len(CLIPS[at].frames)]}
        (scores,) = client.predict(signature_name="frames", inputs=tensors).json()["outputs"]
        assert client.predict(instances=[{"b64": "AAAA"}]).status_code == 400
        assert tagged["id"] == row["video_id"] == CLIPS[at].id
        assert [tag["class"] for tag in tagged["tags"]] == row["class_indexes"] == best[at].tolist()
        return [tag["score"] for tag in tagged["tags"]], row["predictions"], np.array(scores)[best[at]]

    with ThreadPoolExecutor(16) as pool:
        found = np.array(list(pool.map(ask, range(16))))
    np.testing.assert_allclose(found, np.take_along_axis(expected, best, 1)[:, None].repeat(3, 1), atol=1e-5)
    assert server.get("/v1/models/filmgate").json()["model_version_status"][0]["version"] == "2"
    assert server.tag(("../x.npy", npy(CLIPS[0].frames))).json()["videos"][0]["id"] == "x"


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({}, "`instances` or `inputs`"),
        ({"instances": []}, "at least one"),
        ({"instances": [{"b64": "?"}]}, "example_bytes: expected string"),
        ({"instances": [b64(next(iter(VIDEOS.videos("v", 1))))]}, "Record 1: expected rgb and audio"),
        ({"instances": [FRAME], "signature_name": "other"}, "signature_name: expected"),
        ({"instances": [FRAME | {"lengths": 7}], "signature_name": "frames"}, "lengths: expected"),
        ({"instances": [FRAME | {"frames": [[1, 2]]}], "signature_name": "frames"}, "shape [any, any, 40]"),
        ({"instances": [FRAME | {"frames": [[300] * 40] * 6}], "signature_name": "frames"}, "out of range"),
        ({"instances": [{"lengths": 6}], "signature_name": "frames"}, "takes frames, lengths"),
        ({"instances": [FRAME | {"segments": [0, 0, 5]}], "signature_name": "segments"}, "Use segments_by_video"),
        ({"instances": [FRAME | {"segments": [[2, 5]]}], "signature_name": "segments_by_video"}, "must lie within"),
        ({"instances": [FRAME | {"segments": [[0, 2**31 - 1]]}], "signature_name": "segments_by_video"}, "at most"),
    ],
)
def test_a_bad_request_is_told_why(server, request_, words):
    answer = server.predict(**request_)
    assert (answer.status_code, words in answer.json()["error"]) == (400, True), answer.text


@pytest.mark.parametrize(
    ("file", "status", "words"),
    [
        (("a.npy", npy(np.ones((3, 7)))), 400, "features (7 floats)"),
        (("a.npy", npy(np.full((3, 40), 200.0))), 400, "features (40 floats)"),
        (("a.npy", npy(np.array([{}]))), 400, "array of numbers"),
        (("a.tfrecord", UPLOADS[0][1][:-9]), 400, "truncated"),
        (("a.tfrecord", b""), 400, "empty"),
        (("notes", b"some words, and no video"), 400, "needs its suffix"),
        (("a.mp4", b"x"), 400, "no encoder"),
        (("a.csv", b"id,file\na,a.npy"), 415, "not taken"),
        (("a.h5", b"x"), 415, "not taken"),
        (("a.npy", bytes(2 << 20)), 413, "limit of 1 MB"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else value,
)
def test_a_bad_upload_is_told_why(server, file, status, words):
    answer = server.tag(file)
    assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text


def test_other_mistakes(server):
    assert server.post("/tag", json={"file": "a.mp4"}).status_code == 400
    assert server.post("/v1/models/filmgate:predict", data="[" * 5000).status_code == 400
    assert server.post("/v1/models/filmgate:predict", data=iter([bytes(1 << 19)] * 3)).status_code == 413
    assert server.tag(UPLOADS[0], top_k=0).status_code == 400
    assert server.get("/v1/models/filmgate/versions/1").json() == {"error": "The version in service is 2."}


def test_the_token_the_queue_and_the_time_limit(project, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    with served(project.registry, "secret", requests=1, seconds=1) as server, ThreadPoolExecutor() as pool:
        assert [server.get(path).status_code for path in ("/healthz", "/", "/metrics", "/model")] == [
            200,
            200,
            401,
            401,
        ]
        assert server.tag(UPLOADS[0]).status_code == 401
        server.headers["Authorization"] = "Bearer secret"
        export = server.follower.served.model.export
        run = export.run
        monkeypatch.setattr(export, "run", lambda *given: (entered.set(), release.wait(), run(*given))[-1])
        slow = pool.submit(server.tag, UPLOADS[0])
        entered.wait()
        assert (server.tag(UPLOADS[1]).status_code, slow.result().status_code) == (429, 503)
        release.set()
        assert server.tag(UPLOADS[0]).status_code == 200
        found = metrics(server)
    assert (found["errors_total",], found["requests_total", "tag", "200"], found["model_version",]) == (5, 1, 2)


def test_drift_rises_when_the_videos_change(project):
    usual = ("a.tfrecord", b"".join(frame(encode(video)) for video in FRAMES.videos("more", 200)))
    with served(project.registry) as server:
        server.tag(usual)
        before = metrics(server)
        server.tag(("a.tfrecord", UPLOADS[0][1] * 800))
        after = metrics(server)
    assert before["input_drift",] < 0.2 < 0.5 < after["input_drift",]
    assert before["tag_drift",] < 0.25 < 0.4 < after["tag_drift",]


@pytest.mark.parametrize("in_a_bucket", [False, True])
def test_versions_change_under_load_and_a_damaged_one_is_never_taken(project, tmp_path, root, monkeypatch, in_a_bucket):
    monkeypatch.setattr(following, "RETRY_SECONDS", 0.1)
    storage.copy(project.registry, (registry := Registry(root if in_a_bucket else str(tmp_path / "r"))).location)
    models = [registry.model(version.model) for version in registry.versions()]
    expected = {
        x.card.fingerprint: filmgate.load(x.folder).scores([clip.frames for clip in CLIPS]).max(1) for x in models
    }
    stop = threading.Event()

    def ask(at):
        client, answers = Client(server.url, None), []
        while not stop.wait(0.1):
            answer = client.tag(UPLOADS[at], top_k=1).json()
            answers.append((answer["version"], at, answer["videos"][0]["tags"][0]["score"]))
        return answers

    with served(registry.location) as server, ThreadPoolExecutor(16) as pool:
        asking = [pool.submit(ask, at) for at in range(16)]
        try:
            for turn in range(2 if in_a_bucket else 4):
                version = (
                    decisions.promote(registry, models[1].card.fingerprint, "x")
                    if turn % 2
                    else decisions.roll_back(registry, 1, "x")
                )
                assert until(lambda: server.tag(UPLOADS[0]).json()["version"] == version.number)  # noqa: B023
        finally:
            stop.set()
        answers = [answer for each in asking for answer in each.result()]
        of_version = {each.number: expected[each.model] for each in registry.versions()}
        assert len({version for version, _, _ in answers}) > 1
        assert max(abs(of_version[version][at] - score) for version, at, score in answers) < 1e-5

        whole = storage.read_bytes(path := models[0].path("export/variables/variables.data-00000-of-00001"))
        storage.write_bytes(path, whole[::-1])
        damaged = version.model_copy(update={"number": version.number + 1, "model": models[0].card.fingerprint})
        damaged.create(registry.path("versions", f"{damaged.number}.json"))
        assert until(lambda: metrics(server)["registry_version",] == damaged.number)
        assert following.Follower(registry.location).served.model.version == version.number
        assert server.tag(UPLOADS[0]).json()["version"] == version.number
        storage.write_bytes(path, whole)
        assert until(lambda: server.tag(UPLOADS[0]).json()["version"] == damaged.number)


def test_the_command_listens_on_loopback_and_says_one_line(project):
    with subprocess.Popen(
        command("serve", "--model", project.registry, "--port", 0), stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stderr.readline().split()[-1].rstrip("/")
            assert url.startswith("http://127.0.0.1:")
            assert Client(url, None).tag(UPLOADS[0]).json()["version"] == 2
            taken = cli("serve", "--model", project.registry, "--port", url.rpartition(":")[2])
            assert (taken.status, "Cannot listen" in taken.stderr) == (2, True)
        finally:
            process.terminate()
        assert process.stderr.read() == ""
