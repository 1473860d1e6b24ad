"""Damaged work is done again or named. It is never trained on or published."""

import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from filmgate import storage
from filmgate.base.errors import Damaged, Failure, system_faults
from filmgate.components.evaluate.stage import evaluate
from filmgate.components.push.stage import push
from filmgate.components.train.checkpoints import Checkpoints, Position
from filmgate.registry import Registry, find_model
from tests.kit import Project, cli

pytestmark = pytest.mark.slow

WEAK = {"train": {"epochs": 1, "learning_rate": 0.003}}
STRONG = {"train": {"epochs": 8, "learning_rate": 0.02}}
VARIABLES = "variables/variables.data-00000-of-00001"


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("damage")).with_data()
    assert [project.run(**night).status for night in (WEAK, STRONG)] == ["pushed", "pushed"]
    return project, shutil.copytree(project.workdir, project.folder / "saved")


@pytest.fixture
def project(two_versions):
    project, saved = two_versions
    shutil.rmtree(project.workdir)
    shutil.copytree(saved, project.workdir)
    return project


def flip(uri):
    data = bytearray(storage.read_bytes(str(uri)))
    data[len(data) // 2] ^= 1
    storage.write_bytes(str(uri), bytes(data))


def registry_says(project, *arguments):
    return cli("registry", *arguments, "--registry", project.registry, "--json")


@pytest.mark.parametrize("in_bucket", [False, True])
@pytest.mark.parametrize("name", ["frames.arrow", "facts.arrow", "manifest.json"])
def test_a_damaged_part_is_packed_again(project, root, monkeypatch, capsys, in_bucket, name):
    monkeypatch.setattr(project, "workdir", root if in_bucket else project.workdir)
    snapshot, dataset = project.preprocess()
    whole = storage.read_bytes(uri := snapshot.folder("parts", dataset.parts[0], name))
    flip(uri)
    project.preprocess()
    assert f"{uri} is damaged" in capsys.readouterr().err
    assert storage.read_bytes(uri) == whole


def test_a_damaged_checkpoint_is_passed_over_and_twins_share_no_file(tmp_path, capsys):
    one, twin = Checkpoints(str(tmp_path), 8), Checkpoints(str(tmp_path), 8)
    for checkpoints, step in (one, 5), (twin, 9):
        checkpoints.save(Position(step=step), [[step] * 1000], [])
        checkpoints.close()
    assert len({path.parent for path in tmp_path.rglob("*.npz")}) == 2
    assert Checkpoints(str(tmp_path), 8).latest().position.step == 9
    flip(next(tmp_path.rglob("step-9.npz")))
    assert Checkpoints(str(tmp_path), 8).latest().position.step == 5
    assert "step-9.npz is damaged" in capsys.readouterr().err


def test_damaged_weights_are_trained_again(project):
    job = project.job(**STRONG)
    flip(next(Path(job.folder).glob("*.keras")))
    shutil.rmtree(Path(project.workdir, "models"))
    _, evaluation = project.evaluate(**STRONG, gate={"seed": 1})
    assert evaluation.verdict.comparisons[0].gain.value == pytest.approx(0, abs=1e-6)


def test_serving_is_mended_and_a_folder_with_no_version_goes(project):
    serving = Path(project.registry, "serving")
    shutil.rmtree(serving / "2" / "variables")
    shutil.copytree(serving / "1", serving / "7")
    answer = registry_says(project, "verify")
    assert (answer.status, len(answer.json["problems"])) == (1, 2)
    assert project.snapshot(**STRONG).unchanged
    assert sorted(path.name for path in serving.iterdir()) == ["1", "2"]
    assert registry_says(project, "verify").json == {"whole": True, "problems": []}


def test_a_champion_that_cannot_be_mended_is_named_with_a_way_back(project):
    flip(find_model(project.registry).path("model.keras"))
    shutil.rmtree(Path(project.workdir, "models"))
    with pytest.raises(Damaged, match=r"model.keras is missing or has changed.*rollback .* --to 1"):
        project.snapshot()
    assert registry_says(project, "rollback", "--to", 1).json["version"] == 3
    assert project.snapshot().champion == 3


def test_no_decision_publishes_a_damaged_model(project):
    rejected = project.run(train={"epochs": 1, "learning_rate": 1e-4})
    Path(rejected.candidate, "export", VARIABLES).unlink()
    assert VARIABLES in registry_says(project, "promote", "--model", rejected.model, "--reason", "x").json["error"]
    first = Registry(project.registry).version(1).model
    for folder in (project.registry, project.workdir):
        shutil.rmtree(Path(folder, "models", first))
    assert "is gone" in registry_says(project, "rollback").json["error"]
    assert project.snapshot().champion == 2


@contextmanager
def files_of_at_most(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_in_the_export_or_the_push_is_a_message(project):
    better = {"train": {"epochs": 9, "learning_rate": 0.02}, "gate": {"min_gain": -0.5, "slice_tolerance": 1}}
    snapshot, dataset, training = project.train(**better)
    weights = Path(snapshot.folder("training", training.fingerprint, training.main.weights)).stat().st_size
    for size in (1000, weights + 1):
        with pytest.raises(Failure, match="The disk is full"), system_faults(), files_of_at_most(size):
            push(snapshot, evaluate(snapshot, dataset, training))
    evaluation = evaluate(snapshot, dataset, training)
    with pytest.raises(Failure, match="The disk is full"), system_faults(), files_of_at_most(1000):
        push(snapshot, evaluation)
    assert registry_says(project, "verify").json["whole"]
    assert push(snapshot, evaluation).status == "pushed"
