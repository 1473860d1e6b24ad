"""From video files to a pushed model and its tags, with a tiny encoder of random weights."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import filmgate
from filmgate import storage
from filmgate.registry import Registry
from tests.components.extract.projects import COLOURS, clip, project_of, rows
from tests.encoders.clips import coloured, write_clip
from tests.encoders.tiny_encoders import write_encoder
from tests.inference.serving import served
from tests.kit import cli

pytestmark = pytest.mark.slow


def test_a_new_clip_gets_its_tag_with_no_config(pushed, tmp_path):
    assert pushed.outcome.status == "pushed"
    options = ["--model", pushed.registry, "--input", pushed.folder / "new", "--output", tmp_path / "tags.csv"]
    assert cli("predict", *options, "--format", "tags").status == 0
    assert [(row["id"], row["name"]) for row in rows(tmp_path / "tags.csv")] == [("day 1/x", "green")]
    assert "--format tags" in cli("predict", *options, "--segments").stderr


def test_every_way_in_gives_the_same_scores(pushed, tmp_path):
    path, model = pushed.folder / "clips/red/0.mp4", filmgate.load(pushed.registry)
    expected = model.scores([path])[0]
    cli("predict", "--model", pushed.registry, "--input", path, "--output", tmp_path / "s.csv", "--format", "scores")
    found = [[float(rows(tmp_path / "s.csv")[0][name]) for name in model.classes]]

    snapshot, dataset = pushed.preprocess()
    data = snapshot.reader(dataset)
    videos = next(x for x in map(data.videos, ("train", "validate", "test")) if "red/0" in data.ids(x))
    frames = data.frames.whole(videos[np.array([data.ids(videos).index("red/0")])])
    with served(pushed.registry) as server:
        (video,) = server.tag(path, top_k=3).json()["videos"]
        found.append([tag["score"] for tag in sorted(video["tags"], key=lambda tag: tag["class"])])
        stored = {"frames": frames[0].tolist(), "lengths": frames.shape[1]}  # what evaluation reads
        found += server.predict(signature_name="frames", instances=[stored]).json()["predictions"]
        broken = server.tag(("clip.mp4", path.read_bytes()[:300]))
    np.testing.assert_allclose(found, [expected] * 3, atol=1e-5)
    assert video["id"] == "0"
    assert (broken.status_code, "filmgate-upload" in broken.text) == (400, False)


def test_timed_tags_are_in_seconds(pushed, tmp_path):
    frames = np.concatenate([coloured(COLOURS[name], 20, 7, 32, 32) for name in ("red", "green")])
    (video,) = filmgate.load(pushed.registry).tag(
        write_clip(tmp_path / "both.mp4", frames, rate=2), timed=True, top_k=1
    )
    assert [(tag["name"], tag["start"], tag["end"]) for tag in video["tags"]] == [("red", 0, 10), ("green", 10, 20)]


def test_one_more_clip_encodes_one_and_the_same_bytes_are_one_video(copy, capsys):
    assert copy.snapshot().unchanged
    clip(copy.folder / "clips/red/more.mkv", "red", 200)
    shutil.copy(copy.folder / "clips/red/0.mp4", copy.folder / "clips/green/again.mp4")
    (copy.folder / "clips/red/._0.mp4").write_bytes(b"\0\5")
    (copy.folder / "clips/notes.txt").write_text("to do")
    snapshot, dataset = copy.preprocess()
    assert "encoding 1 of 61 videos" in capsys.readouterr().err
    assert sum(dataset.videos.values()) == 61
    labels = [x for split in dataset.videos for x in snapshot.reader(dataset).videos(split).labels.to_pylist()]
    assert [x for x in labels if len(x) > 1] == [[1, 2]]


def test_another_encoder_is_judged_against_the_champion_through_its_own(copy, pushed):
    other = write_encoder(copy.folder / "other", "dinov2")
    verdict = copy.run(
        extract={"encoder": other}, gate={"min_videos": 10}, train={"epochs": 1, "learning_rate": 1e-5}
    ).verdict
    champion = {row.name: row.champion.value for row in verdict.comparisons}
    assert champion == pytest.approx(pushed.outcome.verdict.metrics)
    assert not verdict.passed


@pytest.mark.long
def test_extracted_features_in_a_bucket_train_a_model_of_video_files(pushed, encoder, root, tmp_path):
    storage.copy(str(pushed.folder / "clips"), f"{root}/clips")
    options = [
        "--input",
        f"{root}/clips",
        "--output",
        f"{root}/features",
        "--set",
        f"extract.encoder={encoder}",
        "--json",
    ]
    assert [cli("extract", *options).json["encoded"] for _ in range(2)] == [60, 0]
    project = project_of(tmp_path, encoder, f"{root}/features", validate_fraction=0.2, test_fraction=0.25)
    del project.settings["extract"]
    outcome = project.run(train={"epochs": 1, "learning_rate": 1e-5})
    assert outcome.videos == pushed.outcome.videos
    assert "data:image/jpeg;base64" in Path(Registry(project.registry).report(outcome.key)).read_text()
    assert filmgate.load(outcome.candidate).scores(f"{root}/clips/red/0.mp4").shape == (1, 3)


def test_events_from_video_files(tmp_path, encoder):
    lines = ["file,label,time"]
    for seed in range(24):
        frames = coloured(COLOURS["blue sky"], 40, seed, 32, 32)
        frames[(at := 6 + seed) : at + 2] = coloured(COLOURS["red"], 2, seed, 32, 32)
        lines.append(f"{write_clip(tmp_path / f'{seed}.mp4', frames, rate=2).name},flash,{at / 2}")
    (tmp_path / "events.csv").write_text("\n".join(lines))
    project = project_of(tmp_path, encoder, "events.csv", validate_fraction=0.2, test_fraction=0.35)
    spotting = {"type": "spotting", "chunk_seconds": 8, "chunks_per_minute": 30, "radius_seconds": 1}
    project.set(outputs={"moments": spotting}, model={"channels": [16, 16]}, train={"learning_rate": 0.01})
    outcome = project.run()
    assert outcome.status == "pushed", outcome.verdict.reason
    options = ["--input", tmp_path / "10.mp4", "--output", tmp_path / "out.csv", "--format", "tags"]
    assert cli("predict", "--model", project.registry, *options).status == 0
    (row,) = rows(tmp_path / "out.csv")
    assert (list(row), row["name"]) == (["id", "name", "start", "end", "score"], "flash")
    assert float(row["start"]) == pytest.approx(8, abs=1)
