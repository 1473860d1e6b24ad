"""A small project whose classes exclude each other, from its training to its report."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

import filmgate
from filmgate.base.errors import InputError
from filmgate.components.train.stage import make_job
from filmgate.data.video import id_hash
from filmgate.registry import Registry
from filmgate.runs.summary import RunSummary
from filmgate.tasks.labels.tagging import TagRule
from tests.kit import Project, direction, write_arrays


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("exclusive"))
    write_arrays(project.folder, "clip", ["cat", "dog", "owl", "-"], 240, noise=4, frames=10)
    project.set(data={"train": "clip.csv", "num_classes": None, "test_fraction": 0.3}, model={"type": "logistic"})
    project.outcome = project.set(train={"epochs": 4, "learning_rate": 0.05}).run()
    return project


def test_the_rule_by_hand():
    classes = np.arange(4)[None]
    scores = np.array([[0.45, 0.45, 0.1, 0.9], [0.3, 0.35, 0.34, 0.1]])
    thresholds = np.array([0.2, 0.4, 0.2, 0.5])
    assert TagRule(thresholds, (0, 1, 2)).tags(classes, scores).tolist() == [[1, 0, 0, 1], [0, 0, 0, 0]]
    strict = TagRule(np.full(4, 0.8), always_tags=True)
    assert strict.tags(classes, scores).tolist() == [[0, 0, 0, 1], [0, 1, 0, 0]]


def test_a_video_gets_one_class_or_none(project):
    model = filmgate.load(project.registry)
    both = np.tile(direction("cat") + direction("dog"), (5, 1)).astype(np.float32)
    nothing = np.tile(direction("-"), (5, 1)).astype(np.float32)
    assert (model.scores([both, nothing]).sum(axis=1) <= 1).all()
    assert model.tag(nothing)[0]["tags"] == []
    model.thresholds[:] = 0
    for timed in (False, True):
        assert len(model.tag(both, timed=timed)[0]["tags"]) == 1


def test_the_report_and_the_summary_say_what_happened(project):
    registry = Registry(project.registry)
    page = Path(registry.report(project.outcome.key)).read_text()
    with Path(registry.tables(project.outcome.key), "videos.csv").open() as file:
        rows = list(csv.DictReader(file))
    right = sum(row["labels"] == row["tags"] for row in rows)
    findings = RunSummary.of(project.snapshot()).findings
    assert findings[0].startswith(f"{right} of {len(rows)} videos right (")
    assert "may be too high" in findings[-1]
    order = [page.index(text) for text in ("<h1>Shipped", findings[0], "Found and missed", "Mistakes", "Hit@1")]
    assert order == sorted(order)

    sections = re.findall(r"<!--video (\d+)-->.*?(clip-\d+).*?<!--/video-->", page, re.DOTALL)
    assert sections
    assert all(int(video_hash) == id_hash(video) for video_hash, video in sections)
    assert not re.search(r"clip-\d", re.sub(r"<!--video \d+-->.*?<!--/video-->", "", page, flags=re.DOTALL))


def test_nothing_learns_from_a_model_that_saw_a_forgotten_video(project, capsys):
    def job(forgotten, **sections):
        snapshot, dataset = project.preprocess(**sections)
        seen = snapshot.champion_model().seen()
        return make_job(snapshot.model_copy(update={"forgotten": [int(seen[-1])] if forgotten else [1]}), dataset)

    assert job(False, train={"warm_start": True}).parent == project.outcome.model
    assert job(True, train={"warm_start": True}).parent is None
    assert "starting cold, and not from the champion: it has seen videos" in capsys.readouterr().err
    assert job(False, distill={"teacher": project.registry}).teaching
    with pytest.raises(InputError, match="since forgotten"):
        job(True, distill={"teacher": project.registry})


def test_the_classes_can_be_kept_apart(project):
    job = project.job(model={"exclusive": False}, train={"warm_start": True})
    assert (job.fields.exclusive, job.parent, project.job().fields.exclusive) == ((), None, (0, 1, 2))
