"""The whole pipeline with its config, data, work folder and registry in a bucket."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from filmgate import storage
from filmgate.base.errors import Failure
from filmgate.components.evaluate.stage import evaluate
from filmgate.components.preprocess.stage import preprocess
from filmgate.components.push.stage import push
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.components.train.stage import train
from filmgate.config import load_config
from filmgate.registry.versions import Registry
from tests.kit import Project, cli, shell, work_here
from tests.storage.servers import FAULTS

pytestmark = pytest.mark.slow

CACHE_BYTES = 40_000


@pytest.fixture
def config(tmp_path, root):
    project = Project(tmp_path).with_data()
    project.config_file(cache={"gigabytes": CACHE_BYTES / 1e9}, train={"epochs": 4, "learning_rate": 0.02})
    storage.copy(str(tmp_path), f"{root}/project")
    return f"{root}/project/config.yaml"


def judge(config, workdir, *overrides):
    snapshot = take_snapshot(load_config(config, overrides), workdir)
    dataset = preprocess(snapshot)
    return snapshot, evaluate(snapshot, dataset, train(snapshot, dataset, launch=work_here))


@pytest.mark.long
def test_the_command_line_on_the_bare_emulator(config, root, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{proxy.upstream}")
    (here := tmp_path / "empty").mkdir()
    arguments = ("run", "--config", config, "--workdir", f"{root}/work", "--set", "train.backend=jax", "--json")
    first = shell(*arguments, cwd=here)
    assert first.status == 0, first.stderr
    assert (first.json["status"], first.json["version"], first.json["videos"]["test"]) == ("pushed", 1, 300)
    assert first.json["metrics"]["gap"] > 0.5
    assert f"{first.json['metrics']['gap']:.4f}" in storage.read_bytes(first.json["report"]).decode()
    assert storage.exists(f"{root}/work/registry/serving/1/saved_model.pb")
    frames = [file.size for file in storage.walk(f"{root}/work/parts") if file.uri.endswith("frames.arrow")]
    assert sum(frames) > 2 * CACHE_BYTES
    assert shell(*arguments, cwd=here).json == first.json | {"status": "unchanged"}
    assert list(here.iterdir()) == []

    assert cli("clean", "--workdir", f"{root}/work", "--json").json["removed"] == []
    assert cli("clean", "--workdir", f"{root}/work", "--days", 0).status == 0
    assert storage.names(f"{root}/work") == ["evaluations", "models", "registry", "runs", "sources.json", "training"]


def test_a_faulty_network_gives_the_result_of_a_disk(config, root, proxy, tmp_path):
    on_disk = push(*judge(str(tmp_path / "config.yaml"), str(tmp_path / "work")))
    proxy.misbehave(0.15)
    in_cloud = push(*judge(config, f"{root}/work"))
    assert all(proxy.faults[fault] for fault in FAULTS)
    assert (in_cloud.status, in_cloud.videos) == ("pushed", on_disk.videos)
    assert in_cloud.verdict.metrics == pytest.approx(on_disk.verdict.metrics, abs=1e-6)

    predictions = []
    for place in (root, tmp_path):
        options = ("--input", f"{root}/project/test", "--output", f"{place}/out.csv")
        assert cli("predict", "--model", f"{place}/work/registry", *options).status == 0
        predictions.append(storage.read_bytes(f"{place}/out.csv"))
    assert predictions[0] == predictions[1]


def test_of_two_racing_pushes_one_wins(config, root, proxy):
    rivals = [judge(config, f"{root}/work", f"train.seed={seed}") for seed in (1, 2)]
    both_there = threading.Barrier(2, timeout=60)

    def at_the_commit(method, name):
        if method == "POST" and name.endswith("versions/1.json"):
            both_there.wait()

    proxy.fault_for = at_the_commit
    with ThreadPoolExecutor(2) as pool:
        pushes = [pool.submit(push, *rival) for rival in rivals]
    winner, loser = sorted(pushes, key=lambda each: each.exception() is not None)
    with pytest.raises(Failure, match="Another run pushed version 1"):
        loser.result()
    assert sum(name.endswith("versions/1.json") for name in proxy.refused) == 1

    registry = Registry(f"{root}/work/registry")
    assert [version.model for version in registry.versions()] == [winner.result().model]
    assert [outcome.key for outcome in registry.outcomes()] == [winner.result().key]
    assert files_of(f"{registry.location}/serving/1") == files_of(f"{winner.result().candidate}/export")


def files_of(folder):
    return {file.uri.removeprefix(folder): storage.read_bytes(file.uri) for file in storage.walk(folder)}
