"""What a champion changes for the next run: warm starts and the drift check."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from filmgate.base.errors import InputError
from filmgate.models import load_model
from filmgate.registry.stored_model import WEIGHTS, StoredModel
from filmgate.registry.versions import Registry, find_model
from filmgate.sources.records.encode import write_shard
from tests.kit import FRAMES, Project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("nights")).with_data(FRAMES, videos=200)
    project.set(model={"type": "mlp"}).run(train={"epochs": 8})
    return project


@pytest.fixture
def project(first_night):
    yield first_night
    shutil.rmtree(first_night.folder / "new", ignore_errors=True)


def arrive(project, change=lambda video: video, count=600):
    (project.folder / "new").mkdir()
    write_shard(project.folder / "new" / "shard.tfrecord", map(change, FRAMES.videos("new", count)))
    return {"train": ["train", "new"]}


def test_a_warm_start_keeps_the_champions_weights_transform_and_past(project):
    champion = find_model(project.registry)
    arrive(project)
    gentle = {"warm_start": True, "epochs": 1, "learning_rate": 1e-6}
    outcome = project.run(data={"train": "new"}, train=gentle)
    candidate = StoredModel(outcome.candidate)

    assert abs(outcome.verdict.comparisons[0].gain.value) < 1e-3
    old, new = (load_model(model.path(WEIGHTS)).normalize.get_weights() for model in (champion, candidate))
    np.testing.assert_equal(new, old)
    assert len(candidate.seen()) == len(champion.seen()) + 600
    page = Path(Registry(project.registry).report(outcome.key)).read_text()
    assert all(text in page for text in ("started from the champion", "champion's history", "steady"))


def test_other_shapes_start_cold_with_a_notice(project, capsys):
    assert project.job(train={"warm_start": True}, model={"dropout": 0.1}).initial_weights
    assert project.job(train={"warm_start": True}, model={"hidden": 8}).initial_weights is None
    assert "starting cold, and not from the champion: its model.hidden is [32]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "count", "expected"),
    [
        (lambda video: video, 600, []),
        (lambda video: video, 5, []),
        (lambda video: replace(video, labels=(9,)), 600, ["label shares"]),
        (lambda video: replace(video, frames=video.frames // 2), 600, ["feature means"]),
        (lambda video: replace(video, frames=np.tile(video.frames, (2, 1))), 600, ["video length"]),
    ],
    ids=["steady", "few", "labels", "features", "length"],
)
def test_drift_is_found_in_the_new_videos(project, capsys, change, count, expected):
    data = arrive(project, change, count)
    _, dataset = project.preprocess(data=data)
    assert [shift.name for shift in dataset.drift.shifts if shift.drifted] == expected
    assert ("has drifted" in capsys.readouterr().err) == bool(expected)
    if expected:
        with pytest.raises(InputError, match=expected[0]):
            project.preprocess(data=data, gate={"drift": {"action": "stop"}})
