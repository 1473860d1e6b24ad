"""A new source in one class: a JSON file with each video's features, and the questions that were answered about it."""

import csv
import json
import re

import numpy as np
import pytest

import filmgate
from filmgate import storage
from filmgate.data.annotations import Annotation
from filmgate.data.catalogue import WHOLE, Entry
from filmgate.sources import finding
from filmgate.sources.source import Source
from tests.kit import cli, direction, trained_weights


class AnswerSheets(Source):
    @classmethod
    def choose(cls, match, request):
        return match.named(re.compile(r"\.sheets$"))

    def entries(self):
        for number, (video_id, answers) in enumerate(json.loads(storage.read_bytes(self.uri)).items(), 1):
            file = storage.stat(storage.join(storage.parent(self.uri), f"{video_id}.txt"))
            annotations = [Annotation(name, present=answer) for name, answer in answers.items()]
            yield Entry(number, video_id, {WHOLE: file}, annotations=annotations)

    @classmethod
    def features(cls, entry, arrays, form):
        return {"text": np.array(storage.read_bytes(entry.files[WHOLE].uri).split(), np.float32)}


@pytest.fixture
def sheets(project, monkeypatch):
    """Half of 400 videos have a cat, and half a dog. Everyone was asked about cats, and a quarter about dogs."""
    monkeypatch.setattr(finding, "SOURCES", [AnswerSheets, *finding.SOURCES])
    rng, truth, answers = np.random.default_rng(0), {}, {}
    for number in range(400):
        name = f"v{number}"
        truth[name] = {"cat": bool(rng.random() < 0.5), "dog": bool(rng.random() < 0.5)}
        features = rng.normal(size=24) + sum(direction(label) for label, present in truth[name].items() if present)
        np.savetxt(project.folder / f"{name}.txt", features)
        answers[name] = truth[name] if rng.random() < 0.25 else {"cat": truth[name]["cat"]}
    (project.folder / "all.sheets").write_text(json.dumps(answers))
    project.set(data={"train": "all.sheets", "num_classes": None}, model={"type": "logistic"})
    project.set(train={"epochs": 20, "learning_rate": 0.05})
    return truth, answers


def test_check_and_labels_read_it(project, sheets):
    _, answers = sheets
    assert cli("check", project.folder, "--json").json["videos"] == 400
    cli("labels", "--config", project.config_file(), "--output", project.folder / "labels.csv")
    with (project.folder / "labels.csv").open() as file:
        written = {(row["id"], row["name"]): row["present"] for row in csv.DictReader(file)}
    assert written == {(video, name): str(said).lower() for video in answers for name, said in answers[video].items()}


@pytest.mark.slow
def test_it_goes_through_every_stage_and_a_class_that_was_not_asked_about_is_not_absent(project, sheets):
    truth, _ = sheets
    outcome = project.run()
    assert outcome.status == "pushed"
    assert outcome.verdict.metrics["map"] > 0.95

    model = filmgate.load(project.registry)
    ids, scores = model.ids(project.folder / "all.sheets"), model.scores(project.folder / "all.sheets")
    has_dog = np.array([truth[video]["dog"] for video in ids])
    # Were the unasked taken to have no dog, a dog's score would be about a quarter.
    assert scores[has_dog, model.classes.index("dog")].mean() > 0.65
    assert scores[~has_dog, model.classes.index("dog")].mean() < 0.35


@pytest.mark.slow
def test_both_engines_mask_alike(project, sheets):
    from filmgate.components.train.stage import train

    project.set(model={"input_dropout": 0}, train={"epochs": 3, "mixup": 0.4, "label_smoothing": 0.1})
    project.train()
    on_jax = {"train": {"backend": "jax", "mode": "auto"}}
    train(*project.preprocess(**on_jax))
    for ours, theirs in zip(trained_weights(project.job()), trained_weights(project.job(**on_jax)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
