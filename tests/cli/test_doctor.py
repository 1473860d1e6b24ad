"""`filmgate doctor`."""

import pytest

from filmgate import storage
from filmgate.cli import diagnosis as checks
from filmgate.encoders.configs import describe
from tests.encoders.clips import write_clip
from tests.encoders.test_sources import hub  # noqa: F401 (a fixture, which stands in for the hub)
from tests.encoders.tiny_encoders import write_encoder
from tests.kit import cli
from tests.pipeline.kfp_server import KfpServer
from tests.storage.servers import free_port, serving


@pytest.fixture
def doctor(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    project.with_data(videos=5, test=5)

    def examine(*options, **sections):
        answer = cli(
            "doctor", "--config", project.config_file(**sections), "--workdir", project.workdir, "--json", *options
        )
        found = {each["check"]: f"{each['outcome']}: {each['detail']}" for each in answer.json["checks"]}
        failed = any(each.startswith("failed") for each in found.values())
        assert (answer.status, answer.json["ok"], "error" in answer.json) == (2 * failed, not failed, failed)
        return found

    return examine


@pytest.fixture
def in_a_bucket(doctor, project, root):
    storage.copy(str(project.folder), root)
    project.set(data={"train": f"{root}/train", "test": f"{root}/test"}).workdir = f"{root}/work"


def test_a_sound_project_passes_and_nothing_is_written_or_contacted(doctor, project, proxy, hub):  # noqa: F811
    found = doctor()
    assert list(found) == ["data", "work folder", "registry", "disk", "GPUs"]
    assert all(each.startswith("ok") for each in found.values())
    assert found["data"].startswith("ok: 4 sources")
    assert {path.name for path in project.folder.iterdir()} == {"train", "test", "config.yaml", "hub"}
    assert (proxy.bodies, hub.requests) == ([], [])
    assert "GPUs" in cli("doctor", "--config", project.config_file(), "--workdir", project.workdir).stdout


def test_every_problem_is_told_at_once(doctor, project):
    found = doctor(data={"test": "absent/*"}, registry="config.yaml/models", cluster={"train": {"gpus": 2}})
    assert found["data"].startswith("failed: data.test: No file matches")
    assert found["registry"] == f"failed: {project.folder}/config.yaml is not a folder"
    assert found["GPUs"].startswith("warning: none here")


def test_room_for_the_store_or_for_the_cache(doctor, project, root, monkeypatch):
    monkeypatch.setattr(storage, "free_bytes", lambda folder: 2000)
    assert doctor()["disk"].startswith(f"failed: 0.0 MB free in {project.workdir}")
    project.workdir = root
    assert "the cache needs" in doctor()["disk"]
    assert doctor(cache={"gigabytes": 1e-6})["disk"].startswith("ok")


@pytest.mark.slow
def test_a_gpu_that_the_back_end_does_not_find(doctor, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert doctor(train={"backend": "jax"})["GPUs"].startswith("failed: this machine has 1, but jax finds 0")


@pytest.mark.usefixtures("in_a_bucket")
def test_each_right_in_a_bucket(doctor, root, proxy, monkeypatch):
    before = storage.walk(root)
    assert all(each.startswith("ok") for each in doctor().values())
    assert storage.walk(root) == before
    proxy.fault_for = lambda method, name: "403" if method == "POST" else None
    assert [name for name, each in doctor().items() if "Cloud Storage refuses" in each] == ["work folder", "registry"]
    proxy.fault_for = lambda method, name: "403" if name.endswith(".tfrecord") else None
    assert [name for name, each in doctor().items() if "Cloud Storage refuses" in each] == ["data"]
    monkeypatch.setattr(checks, "PATIENCE_SECONDS", 0.1)
    proxy.fault_for = lambda method, name: "503"
    assert "has failed for 0.1 s" in doctor()["data"]


def test_the_encoders_weights_are_looked_for_and_not_downloaded(doctor, project, hub):  # noqa: F811
    (clips := project.folder / "clips" / "red").mkdir(parents=True)
    write_clip(clips / "a.mp4")
    project.settings = {"data": {"train": "clips"}}

    def weights(name):
        return doctor(extract={"encoder": name})["encoder"]

    assert weights(write_encoder(project.folder / "encoder")).startswith("ok")
    (project.folder / "encoder" / "model.safetensors").unlink()
    assert weights("./encoder") == f"failed: {project.folder}/encoder has no model.safetensors"
    assert weights("acme/absent").startswith("failed: the hub does not give")
    assert weights("acme/tiny").startswith("ok: acme/tiny will be downloaded")
    assert not list(project.folder.glob("cache/**/*.safetensors"))
    describe("acme/tiny")
    hub.requests.clear()
    assert (weights("acme/tiny"), hub.requests) == ("ok: acme/tiny is in the cache", [])


@pytest.mark.usefixtures("in_a_bucket")
def test_the_endpoint_and_its_version(doctor, project):
    with serving(KfpServer()) as server:

        def endpoint(**health):
            server.health = health
            return doctor("--endpoint", server.url)["endpoint"]

        assert endpoint(tag_name="2.15.0") == f"ok: Kubeflow Pipelines 2.15.0 at {server.url}"
        assert endpoint(apiServerTagName="2.5.0").endswith("2.5.0, and filmgate needs 2.14 or later")
        assert "a version that it does not tell" in endpoint(tag_name="unknown")
        server.token = "open-sesame"
        assert "answers 401" in endpoint(tag_name="2.14.0")
    found = doctor("--endpoint", f"http://127.0.0.1:{free_port()}", registry="models")
    assert found["endpoint"].startswith("failed: No Kubeflow Pipelines server answers")
    assert found["cluster"].startswith("failed: registry is the local path")
    assert "GPUs" not in found
