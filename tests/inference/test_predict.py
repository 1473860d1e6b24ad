import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import filmgate
from filmgate.components.snapshot.stage import step as snapshot_step
from filmgate.data.layout import dequantize
from filmgate.registry import Registry
from filmgate.sources.records.encode import write_shard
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
        monkeypatch.setattr("filmgate.tasks.batches.BATCH_VIDEOS", batch)
        assert predict(project, project.folder / "test", tmp_path / name).json["videos"] == 101
        scored = cli("score", "--predictions", tmp_path / name, "--truth", project.folder / "test", "--json")
        assert scored.json == pytest.approx(
            {key: project.outcome.verdict.metrics[key] for key in scored.json}, abs=1e-4
        )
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
    (tmp_path / "half.csv").write_text(f"VideoId,LabelConfidencePairs\n{first.id} ,1 0.9\nstranger,1 0.95\n")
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


@pytest.fixture(scope="module")
def model(project):
    return filmgate.load(project.registry)


def table(project, output, *options):
    assert predict(project, project.folder / "test", output, *options).json["videos"] == 101
    return (pq.read_table if output.suffix == ".parquet" else pyarrow.csv.read_csv)(output).to_pydict()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_each_format_agrees_with_python(project, model, tmp_path, suffix):
    source, output = project.folder / "test", tmp_path / f"out.{suffix}"
    ids, scores = model.ids(source), model.scores(source)
    found = table(project, output, "--format", "scores")
    assert list(found) == ["id", *model.classes]
    assert found.pop("id") == ids
    np.testing.assert_allclose(np.transpose(list(found.values())), scores, atol=1e-6)

    found = table(project, output, "--format", "tags")
    assert list(found) == ["id", "class", "name", "score"]
    over = {(ids[video], label) for video, label in np.argwhere(scores >= model.thresholds).tolist()}
    over |= {(ids[video], scores[video].argmax()) for video in np.flatnonzero((scores < model.thresholds).all(axis=1))}
    assert set(zip(found["id"], found["class"], strict=True)) == over != set()
    assert [tag["name"] for video in model.tag(source) for tag in video["tags"]] == found["name"]
    assert table(project, output, "--format", "tags", "--top-k", 1)["class"] == scores.argmax(axis=1).tolist()

    found = table(project, output, "--format", "embeddings")["embedding"]
    found = [np.array(each.split() if suffix == "csv" else each, float) for each in found]
    np.testing.assert_allclose(found, model.embed(source), atol=1e-5)

    found = table(project, output, "--format", "tags", "--segments")
    assert list(found) == ["id", "name", "start", "end", "score"]
    assert all(start % 5 == 0 and start < end <= 25 for start, end in zip(found["start"], found["end"], strict=True))


def test_a_list_keeps_its_order_and_its_repeats(model, tmp_path):
    first, second = (video.frames for video in FRAMES.videos("v", 2))
    np.save(tmp_path / "a.npy", dequantize(first))
    expected = model.scores([first, second])
    np.testing.assert_allclose(model.scores([second, tmp_path / "a.npy", second]), expected[[1, 0, 1]], atol=1e-5)
    np.testing.assert_allclose(model.scores(first), expected[:1], atol=1e-5)
    assert model.scores([]).shape == (0, 10)
    with pytest.raises(filmgate.InputError, match="Array 1, for a model of frame-level records with rgb"):
        model.tag([first, first.T])


def test_the_tables_beside_the_report_are_of_the_stored_thresholds(project, model):
    folder = Path(Registry(project.registry).tables(project.outcome.key))
    videos = pyarrow.csv.read_csv(folder / "videos.csv").to_pydict()
    tags = {video["id"]: "; ".join(x["name"] for x in video["tags"]) for video in model.tag(project.folder / "test")}
    assert dict(zip(videos["id"], videos["tags"], strict=True)) == tags
    classes = pyarrow.csv.read_csv(folder / "classes.csv").to_pydict()
    assert classes["threshold"] == pytest.approx(model.thresholds, abs=1e-4)
    assert len(set(classes["threshold"])) > 1


def test_joined_callers_get_their_own_segments(model):
    """As TensorFlow Serving batches: every tensor joined on its first axis, and padded with zeros."""
    videos, segments = list(FRAMES.videos("v", 2)), np.array([[[0, 5], [3, 4]], [[2, 5], [0, 0]]])
    clips = next(model.batches(videos)).clips
    joined = model.export.call("segments_by_video", clips, segments=segments)["scores"]
    alone = model.scores([videos[0].frames[:5], videos[0].frames[3:7], videos[1].frames[2:7]])
    np.testing.assert_allclose(joined.reshape(4, -1)[:3], alone, atol=1e-5)


def test_a_new_export_has_no_signature_that_indexes_into_its_batch(project):
    stored = tf.saved_model.load(f"{project.registry}/serving/1")
    assert set(stored.signatures) == {"serving_default", "frames", "segments_by_video"}


def test_the_warm_up_file_has_a_working_request_for_each_signature(project, model):
    path = f"{project.registry}/serving/1/assets.extra/tf_serving_warmup_requests"
    requests = [PredictionLog.FromString(x.numpy()).predict_log.request for x in tf.data.TFRecordDataset(path)]
    assert [each.model_spec.signature_name for each in requests] == model.export.signatures
    for each in requests:
        tensors = {name: tf.make_ndarray(tensor) for name, tensor in each.inputs.items()}
        assert model.export.run(each.model_spec.signature_name, tensors)


def test_a_new_precision_ships_without_training_and_status_tells_the_story(project, model, tmp_path, capsys):
    shutil.copytree(project.folder, tmp_path, dirs_exist_ok=True)
    copy = Project(tmp_path).set(**project.settings).set(model={"clusters": 16}, train={"learning_rate": 0.02})
    outcome = copy.run(tags={"precision": 0.55})
    assert (outcome.status, "champion's weights" in outcome.verdict.reason) == ("pushed", True)
    assert "Train: already done" in capsys.readouterr().err
    assert (filmgate.load(copy.registry).thresholds > model.thresholds).mean() > 0.8
    cli("registry", "rollback", "--registry", copy.registry, "--reason", "Too few tags")
    assert "withdrawn" in copy.run(tags={"precision": 0.55}, gate={"seed": 1}).verdict.reason

    def status(*options):
        return cli("status", "--registry", copy.registry, *options)

    for path in Path(copy.registry, "outcomes").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"created": "2020-01-01T00:00:00Z"}))
    with pytest.raises(SystemExit):
        snapshot_step(copy.config_file(data={"train": "absent"}), copy.workdir, "", "first", "")
    said = status("--within", 24)
    assert said.status == 1
    for words in ("Version 3 is in service, since its rollback", "Too few tags", "failed", "No file matches"):
        assert words in said.stdout
    snapshot_step(copy.config_file(), copy.workdir, "", "second", "")
    assert status("--within", 24).status == 0
    assert [run["status"] for run in status("--json").json["runs"]][:2] == ["unchanged", "failed"]


def test_an_export_registers_no_gradient_that_would_keep_it_in_memory(tmp_path):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    outcome = Project(tmp_path).with_data().run(model={"activation": "silu"})  # silu has a custom gradient
    saved = SavedModel.FromString(Path(outcome.candidate, "export/saved_model.pb").read_bytes())
    assert not saved.meta_graphs[0].graph_def.library.registered_gradients
