"""Ensembles and students, from the config to the stored model."""

from dataclasses import replace

import numpy as np
import pytest

from filmgate.base.errors import InputError
from filmgate.components.evaluate.stage import stored_candidate
from filmgate.components.train.stage import make_job
from filmgate.data.vocabulary import Vocabulary
from filmgate.inference.export import LoadedExport
from filmgate.registry import StoredModel
from filmgate.sources.records.encode import write_shard
from filmgate.tasks.labels.judging import LabelEvaluator
from tests.kit import FRAMES, Project

pytestmark = pytest.mark.slow

ENSEMBLE = {"type": "attention", "clusters": 16, "frames": 5, "ensemble": 2}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("distil")).with_data(FRAMES, videos=150)
    return project.set(train={"epochs": 5, "learning_rate": 0.02})


@pytest.fixture(scope="module")
def teacher(project):
    outcome = project.run(model=ENSEMBLE)
    assert (outcome.status, outcome.verdict.metrics["gap"] > 0.7) == ("pushed", True)
    return StoredModel(outcome.candidate)


def test_the_configs_ensemble_teaches_one_member_and_is_not_trained_twice(project, teacher, capsys):
    *_, student = project.train(model=ENSEMBLE, distill={"epochs": 4, "mixup": 0.5})
    assert capsys.readouterr().err.count("parameters") == 1
    assert (student.parameters * 2, len(student.main.history)) == (teacher.card.parameters, 4)
    assert student.main.history[-1].validation["gap"] > 0.65


def test_a_student_learns_from_a_stored_teacher_alone_and_has_seen_what_that_has(project, teacher):
    videos = list(FRAMES.videos("other", 400))
    mislabelled = (replace(video, labels=other.labels) for video, other in zip(videos, videos[::-1], strict=True))
    write_shard(project.folder / "other.tfrecord", mislabelled)
    snapshot, dataset, training = project.train(
        data={"train": "other.tfrecord"},
        model={"type": "transformer", "clusters": 16, "frames": 8},
        train={"keep": "last"},
        distill={"teacher": project.registry, "weight": 1},
        gate={"drift": {"action": "ignore"}},
    )
    stored, reader = stored_candidate(snapshot, dataset, training).stored, snapshot.reader(dataset)
    [results] = LabelEvaluator(reader, reader.videos("test")).evaluate([LoadedExport(stored)])
    assert results.metrics()["gap"] > 0.6
    seen = stored.seen()
    assert np.isin(teacher.seen(), seen).all()
    assert len(seen) == len(teacher.seen()) + 400


def test_a_teacher_of_other_classes_is_refused(project, teacher):
    snapshot, dataset = project.preprocess(distill={"teacher": teacher.folder})
    with pytest.raises(InputError, match="cannot teach this model: its classes of labels are others"):
        make_job(snapshot.model_copy(update={"vocabulary": Vocabulary.unnamed(11)}), dataset)
    with pytest.raises(InputError, match="holds no trained model"):
        project.snapshot(distill={"teacher": "nowhere"})
