import csv
from dataclasses import replace

import pytest

from filmgate.data.sources.records.encode import write_shard
from tests.kit import FRAMES, VIDEOS, Project, cli

pytestmark = pytest.mark.slow

IDS = ["clips/día 1, take 2.mp4", '"quoted"', "=SUM(A1)", "-abc"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("predict")).with_data(FRAMES, test=101)
    project.outcome = project.run(model={"clusters": 16}, train={"learning_rate": 0.02})
    return project


def predict(project, source, output, *options):
    return cli("predict", "--model", project.registry, "--input", source, "--output", output, "--json", *options)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_scoring_the_predictions_gives_the_gates_figures(project, tmp_path, monkeypatch):
    for name, batch in (("first", 512), ("second", 512), ("small", 7)):
        monkeypatch.setattr("filmgate.inference.predict.BATCH_VIDEOS", batch)
        assert predict(project, project.folder / "test", tmp_path / name).json["videos"] == 101
        scored = cli("score", "--predictions", tmp_path / name, "--truth", project.folder / "test", "--json")
        assert scored.json == pytest.approx(project.outcome.verdict.metrics, abs=1e-4)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_any_id_survives_and_labels_are_not_needed(project, tmp_path):
    videos = [replace(video, id=name) for video, name in zip(FRAMES.videos("v", 4), IDS, strict=True)]
    write_shard(tmp_path / "truth", videos)
    write_shard(tmp_path / "bare", [replace(video, labels=()) for video in videos * 2])
    assert predict(project, tmp_path / "bare", tmp_path / "out.csv", "--top-k", 3).status == 0
    header, *written = rows(tmp_path / "out.csv")
    assert header == ["VideoId", "LabelConfidencePairs"]
    assert [row[0] for row in written] == [IDS[0], IDS[1], "'=SUM(A1)", IDS[3]]
    assert {len(row[1].split()) for row in written} == {6}
    scored = cli("score", "--predictions", tmp_path / "out.csv", "--truth", tmp_path / "truth")
    assert (scored.status, scored.stderr) == (0, "")
    assert cli("score", "--predictions", tmp_path / "out.csv", "--truth", tmp_path / "bare").status == 2


def test_a_video_without_a_prediction_counts_as_missed(tmp_path):
    first, second = (replace(video, labels=(1,)) for video in VIDEOS.videos("v", 2))
    write_shard(tmp_path / "truth", [first, second])
    (tmp_path / "half.csv").write_text(f"VideoId,LabelConfidencePairs\n{first.id},1 0.9\nstranger,1 0.95\n")
    answer = cli("score", "--predictions", tmp_path / "half.csv", "--truth", tmp_path / "truth", "--json")
    assert answer.json == {"gap": 0.5, "map": 0.5, "hit_at_one": 0.5, "perr": 0.5}
    assert "1 video with no prediction" in answer.stderr


def test_bad_input_leaves_the_old_output_alone(project, tmp_path):
    write_shard(tmp_path / "other", VIDEOS.videos("v", 2))
    (tmp_path / "out.csv").write_text("old")
    answer = predict(project, tmp_path / "other", tmp_path / "out.csv")
    assert answer.status == 2
    assert "for a model of frame-level records with rgb (32 bytes)" in answer.json["error"]
    assert (tmp_path / "out.csv").read_text() == "old"


def test_a_folder_with_no_model(tmp_path):
    answer = cli("predict", "--model", tmp_path, "--input", "x", "--output", tmp_path / "out.csv")
    assert answer.status == 2
    assert "holds no trained model" in answer.stderr
