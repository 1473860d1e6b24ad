import csv
from dataclasses import replace

import numpy as np
import pytest

from filmgate.data.fields import VideoBatch
from filmgate.data.video import Rating
from filmgate.inference.export import LoadedExport
from filmgate.registry.versions import find_model
from filmgate.sources.records.decode import Record
from filmgate.sources.records.encode import write_shard
from filmgate.tasks.segments.judging import segment_scores
from tests.kit import FRAME, FRAMES, Project, cli

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("segments")).with_data(FRAMES, shards=2, test=1)
    FRAMES.write(project.folder / "test", "test", 1, 40, rated=True)
    project.outcome = project.run(model={"clusters": 16}, train={"learning_rate": 0.02})
    return project


def predict(model, source, output, *options):
    return cli("predict", "--segments", "--model", model, "--input", source, "--output", output, *options)


def score(predictions, truth):
    return cli("score", "--format", "segments", "--predictions", predictions, "--truth", truth, "--json")


def ranked(path):
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["Class", "Segments"]
    return {int(label): segments.split(" ") for label, segments in rows}


def test_scoring_the_predictions_gives_the_gates_figure(project, tmp_path):
    assert predict(project.registry, project.folder / "test", tmp_path / "out.csv", "--json").json["videos"] == 40
    expected = project.outcome.verdict.metrics["segment_map_100k"]
    assert score(tmp_path / "out.csv", project.folder / "test").json == pytest.approx({"segment_map": expected})
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


def test_every_window_is_ranked_by_its_score_whatever_the_batch(project, tmp_path, monkeypatch):
    monkeypatch.setattr("filmgate.tasks.batches.BATCH_VIDEOS", 2)
    videos = [replace(v, frames=v.frames[:n]) for v, n in zip(FRAMES.videos("v", 3), (10, 3, 7), strict=True)]
    write_shard(tmp_path / "in", videos)
    served, scores = LoadedExport(find_model(project.registry)), {}
    for video, start, length in [(0, 0, 5), (0, 5, 5), (1, 0, 3), (2, 0, 5), (2, 5, 2)]:
        frames = videos[video].frames
        scores[f"v-{video}:{start}"] = segment_scores(
            served, VideoBatch(frames[None], [len(frames)]), np.array([[0, start, length]])
        )[0]
    expected = {label: sorted(scores, key=lambda name: -scores[name][label]) for label in range(10)}
    predict(project.registry, tmp_path / "in", tmp_path / "all.csv")
    assert ranked(tmp_path / "all.csv") == expected

    (tmp_path / "classes.csv").write_text("Index,Name\n7,Car\n3,Concert\n")
    options = "--top-k", 2, "--classes", tmp_path / "classes.csv"
    predict(project.registry, tmp_path / "in", tmp_path / "some.csv", *options)
    assert ranked(tmp_path / "some.csv") == {3: expected[3][:2], 7: expected[7][:2]}


def test_any_id_survives(project, tmp_path):
    spelt = {"día 1, take:2": "día%201,%20take:2", '"50%"': '"50%25"', "=SUM(A1)": "%3DSUM%28A1%29", "-aB_": "-aB_"}
    frames = np.zeros((5, FRAME.width), np.uint8)
    write_shard(tmp_path / "in", [Record(name, FRAME, frames, ratings=(Rating(0, 5, 1, 1.0),)) for name in spelt])
    predict(project.registry, tmp_path / "in", tmp_path / "out.csv")
    assert set(ranked(tmp_path / "out.csv")[1]) == {f"{name}:0" for name in spelt.values()}
    assert score(tmp_path / "out.csv", tmp_path / "in").json == {"segment_map": 1}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("Index\n10\n", "classes 0 to 9, got 10"), ("Index\n", "lists no classes"), ("3\n7\n", "header")],
)
def test_a_bad_file_of_classes(project, tmp_path, text, complaint):
    (tmp_path / "classes.csv").write_text(text)
    answer = predict(project.registry, project.folder / "test", tmp_path / "out", "--classes", tmp_path / "classes.csv")
    assert (answer.status, complaint in answer.stderr) == (2, True)


def test_a_model_of_video_level_records_has_no_segments(tmp_path):
    project = Project(tmp_path).with_data(shards=1, test=30)
    model = project.run().candidate
    answer = predict(model, project.folder / "test", tmp_path / "out.csv")
    assert (answer.status, "needs a model of frame-level records" in answer.stderr) == (2, True)


@pytest.fixture
def truth(tmp_path):
    """Class 1 is in a:0, a:10 and b:0, and not in a:5. Class 2 is in b:5, and not in a:0. Class 3 is not in b:0."""
    rated = {
        "a": [(0, 1, 1), (5, 1, 0), (10, 1, 1), (0, 2, 0), (0, 1, 1), (15, 1, 1)],
        "b": [(0, 1, 1), (5, 2, 1), (0, 3, 0)],
    }
    frames = np.zeros((15, FRAME.width), np.uint8)
    videos = [
        Record(
            name, FRAME, frames, ratings=tuple(Rating(start, 5, label, float(found)) for start, label, found in rows)
        )
        for name, rows in rated.items()
    ]
    write_shard(tmp_path / "truth", videos)
    return tmp_path / "truth"


def unrated(count):
    return " ".join(f"x{number}:0" for number in range(count))


BY_HAND = {
    "perfect": ("1,a:0 a:10 b:0 a:5\n2,b:5 a:0", 1),
    "misses": ("1,a:5 a:0 b:0\n2,a:0 b:5", ((1 / 2 + 2 / 3) / 3 + 1 / 2) / 2),
    "unrated segments are dropped": ("1,b:5 z:0 a:0 b:10 a:5 a:10\n2,a:5 b:5\n9,a:0", ((1 + 2 / 3) / 3 + 1) / 2),
    "a repeat counts once": ("1,a:0 a:0 a:5 a:5 a:0 b:0\n2,b:5 b:5", ((1 + 2 / 3) / 3 + 1) / 2),
    "a class with no row scores 0": ("2,b:5", 1 / 2),
    "an empty row scores 0": ("1,\n2,b:5", 1 / 2),
    "the last place counts": (f"1,{unrated(99_999)} a:0 a:10\n2,{unrated(100_000)} b:5", (1 / 3 + 0) / 2),
    "a repeat uses up a place": (f"1,{'a:0 ' * 100_000}a:10\n2,b:5", (1 / 3 + 1) / 2),
}


@pytest.mark.parametrize("case", BY_HAND)
def test_map_worked_by_hand(truth, tmp_path, case):
    rows, expected = BY_HAND[case]
    (tmp_path / "in.csv").write_text(f"Class,Segments\n{rows}\n")
    answer = score(tmp_path / "in.csv", truth)
    assert answer.json == pytest.approx({"segment_map": expected})
    assert "1 segment rating left out" in answer.stderr


def test_a_file_as_a_spreadsheet_saves_it(truth, tmp_path):
    text = '\ufeffMy entry\r\nsegments;CLASS;note\r\n"a:0  a:10\u00a0b:0 ";1.0;\r\n;;\r\nb:5;2E+00;sure\r\n'
    (tmp_path / "in.csv").write_bytes(text.encode())
    assert score(tmp_path / "in.csv", truth).json == {"segment_map": 1}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("VideoId,LabelConfidencePairs\na,1 0.5", "Class and Segments"),
        ("Class,Segments\ncar,a:0", "line 2: expected a class id, got 'car'"),
        ("Class,Segments\n1,a:0\n1,a:5", "line 3: class 1 is already on line 2"),
        ("Class,Segments\n1,a:0 my clip:5", "got 'my'"),
        ("Class,Segments\n1,a:0 a:2.5", "got 'a:2.5'"),
    ],
)
def test_a_bad_submission(truth, tmp_path, text, complaint):
    (tmp_path / "in.csv").write_text(text)
    answer = score(tmp_path / "in.csv", truth)
    assert (answer.status, complaint in answer.stderr) == (2, True)


def test_truth_with_no_ratings(tmp_path):
    write_shard(tmp_path / "truth", FRAMES.videos("v", 2))
    (tmp_path / "in.csv").write_text("Class,Segments\n1,v-0:0\n")
    assert "no video has any" in score(tmp_path / "in.csv", tmp_path / "truth").json["error"]
