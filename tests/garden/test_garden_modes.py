import json
import math
import re
import shutil

import numpy as np
import pytest
import yaml

from filmgate.garden import evaluation, results
from filmgate.metrics import Ranking
from filmgate.tasks.labels.judging import LabelResults
from filmgate.tasks.segments.judging import SegmentResults
from filmgate.tasks.segments.metrics import RatedScores
from tests.kit import FRAMES, cli

pytestmark = pytest.mark.slow

EVALUATION = ("gap", "map", "avg_hit_at_one", "avg_perr", "model_loss", "total_loss", "validation_loss")
SMALL = {"cluster_size": 16, "hidden_size": 8, "activation": "relu6", "yt8m_agg_classifier_model": "MoeModel"}


class Garden:
    def __init__(self, folder, train, validation, **train_data):
        self.folder, self.config = folder, folder / "garden.yaml"
        task = {
            "model": SMALL,
            "train_data": {"input_path": str(train), "global_batch_size": 16, **train_data},
            "validation_data": {"input_path": str(validation)},
        }
        trainer = {
            "train_steps": 10,
            "checkpoint_interval": 2,
            "validation_interval": 4,
            "max_to_keep": 3,
            "continuous_eval_timeout": 0,
            "optimizer_config": {"warmup": {"linear": {"warmup_steps": 2}}},
        }
        self.config.write_text(yaml.safe_dump({"task": task, "trainer": trainer}))

    def __call__(self, mode, name, override=""):
        places = (
            f"--model_dir={self.folder / name}",
            f"--config_file={self.config}",
            f"--workdir={self.folder / 'work'}",
        )
        flags = f"--mode={mode}", "--experiment=yt8m_experiment", f"--params_override={override}"
        return cli("garden", *flags, *places, "--json")

    def copy(self, name):
        shutil.copytree(self.folder / "first", self.folder / name)
        return self.folder / name


def figures(answer):
    assert answer.status == 0, answer.stderr
    return {name: answer.json[name] for name in EVALUATION}


def steps_shown(answer, phase):
    return [int(line.split()[3]) for line in answer.stderr.splitlines() if line.lstrip().startswith(f"{phase} |")]


@pytest.fixture(scope="module")
def garden(tmp_path_factory):
    folder = tmp_path_factory.mktemp("garden")
    FRAMES.write(folder / "train", "train", 2, 30)
    FRAMES.write(folder / "validate", "validate", 1, 21, rated=True)
    garden = Garden(folder, folder / "train/*", folder / "validate/*", num_classes=10)
    best = {"export_subdir": "best", "eval_metric": "validation_loss", "metric_comp": "lower"}
    override = ",".join(f"trainer.best_checkpoint_{name}={value}" for name, value in best.items())
    garden.first = garden("train_and_eval", "first", override)
    return garden


def test_each_interval_is_kept(garden):
    assert steps_shown(garden.first, "train") == [2, 4, 6, 8, 10]
    assert steps_shown(garden.first, "eval") == [4, 8, 10]
    kept = {path.name for path in (garden.folder / "first").glob("ckpt-*")}
    assert kept == {"ckpt-6.keras", "ckpt-8.keras", "ckpt-10.keras"}
    assert list((garden.folder / "first" / "validation").glob("events.out.tfevents.*"))


def test_eval_reproduces_the_last_figures_without_the_training_files(garden):
    assert figures(garden("eval", "first", "task.train_data.input_path=/absent")) == figures(garden.first)


def test_a_run_in_two_pieces_ends_where_one_does(garden):
    assert "gap" not in garden("train", "pieces", "trainer.train_steps=5").json
    resumed = garden("train_and_post_eval", "pieces")
    assert (steps_shown(resumed, "train"), steps_shown(resumed, "eval")) == ([7, 9, 10], [10])
    assert figures(resumed) == figures(garden.first)


def test_a_finished_run_trains_no_more(garden):
    garden.copy("finished").joinpath("ckpt-10.keras").unlink()
    again = garden("train_and_eval", "finished")
    assert (steps_shown(again, "train"), figures(again)) == ([10], figures(garden.first))
    assert (garden.folder / "finished" / "ckpt-10.keras").exists()


def test_continuous_eval_follows_new_checkpoints_to_the_last_step(garden, monkeypatch):
    last = garden.copy("followed") / "ckpt-10.keras"
    aside = last.rename(last.with_name("aside"))
    assert garden("continuous_eval", "followed").json["step"] == 8
    monkeypatch.setattr(evaluation, "sleep", lambda _: aside.rename(last))
    answer = garden("continuous_eval", "followed", "trainer.continuous_eval_timeout=null")
    assert (steps_shown(answer, "eval"), figures(answer)) == ([8, 10], figures(garden.first))


def test_the_best_checkpoint_is_exported_and_can_start_a_training(garden):
    losses = map(float, re.findall(r"'validation_loss': ([\d.]+)", garden.first.stderr))
    best = json.loads((garden.folder / "first" / "best" / "info.json").read_text())
    assert (best["validation_loss"], best["best_ckpt_global_step"]) == min(zip(losses, (4, 8, 10), strict=True))
    # The first step's rate is 0, so the weights stay as they are.
    override = f"task.init_checkpoint={garden.folder}/first/best,trainer.train_steps=1,task.train_data.seed=5"
    started = figures(garden("train_and_post_eval", "started", override))
    assert started["total_loss"] - started["model_loss"] == pytest.approx(best["total_loss"] - best["model_loss"])


def test_evaluation_settings_take_effect(garden):
    overrides = [
        "task.top_k=1",
        "task.validation_data.segment_labels=true",
        "trainer.validation_steps=2,task.validation_data.global_batch_size=3",
    ]
    gaps = [garden("eval", "first", override).json["gap"] for override in overrides]
    assert len({*gaps, garden.first.json["gap"]}) == 4


@pytest.mark.parametrize(
    ("mode", "name", "override", "complaint"),
    [
        ("eval", "empty", "", "holds no checkpoint"),
        ("continuous_eval", "empty", "", "No checkpoint came"),
        ("eval", "first", "task.model.cluster_size=4", "it has clusters 16, not 4"),
        ("train", "first", "task.train_data.global_batch_size=8", "it has global_batch_size 16, not 8"),
        ("train", "empty", "task.init_checkpoint=/absent/ckpt-5", "expected a ckpt-N.keras file"),
        ("train", "empty", "task.train_data.input_path=/absent/*", "train_data.input_path: No file matches"),
    ],
)
def test_refusals(garden, mode, name, override, complaint):
    answer = garden(mode, name, override)
    assert (answer.status, complaint in answer.json["error"]) == (2, True)


def test_checkpoints_that_are_not_ours(garden):
    (garden.copy("damaged") / "ckpt-10.keras").write_text("half a file")
    assert "ckpt-10.keras is damaged" in garden("eval", "damaged").json["error"]
    (garden.folder / "theirs").mkdir()
    (garden.folder / "theirs" / "ckpt-500.index").touch()
    assert "the Garden's own checkpoints" in garden("train", "theirs").json["error"]


def test_segment_labels_need_ratings(garden):
    override = f"task.validation_data.input_path={garden.folder}/train/*,task.validation_data.segment_labels=true"
    assert "has no segment ratings" in garden("eval", "first", override).json["error"]


def test_video_results_follow_the_gardens_rules():
    scores = np.array([[0.9, 0.6, 0.3, 0.2, 0.1], [0.5, 0.8, 0.7, 0.05, 0.15], [0.4, 0.35, 0.25, 0.95, 0.02]])
    evaluated = LabelResults(
        Ranking.of(scores, np.array([[0, 2], [2, -1], [0, 1]]), top_k=2), loss=30, hashes=np.arange(3)
    )
    expected = dict(zip(EVALUATION, (0.3, 0.3, 1 / 3, 1 / 3, 2, 2.5, 2.5), strict=True))
    assert results.of_evaluation(evaluated, classes=5, top_k=2, l2_term=0.5) == pytest.approx(expected)


def test_segment_results_follow_the_gardens_rules():
    # Segment 7 ranks a false class over a true one; segment 3 has one true class.
    segments = np.array([7, 3, 7], np.uint64)
    rated = RatedScores(segments, np.array([0, 0, 1]), np.array([0.75, 0.5, 0.25]), np.array([False, True, True]))
    loss = -math.log(0.25 * 0.5 * 0.25) / 3
    expected = dict(zip(EVALUATION, ((1 / 2 + 2 / 3) / 2, (1 / 2 + 1) / 4, 0.5, 0.5, loss, loss, loss), strict=True))
    assert results.of_evaluation(SegmentResults(rated, segments), 4, 20, 0) == pytest.approx(expected)


def test_every_mode_on_real_frames(real_data, tmp_path):
    files = real_data / "yt8m-frame" / "*.tfrecord"
    garden = Garden(tmp_path, files, files, temporal_stride=1, num_devices=1, num_examples=102, segment_labels=False)
    together = garden("train_and_eval", "together", "trainer.train_steps=4")
    assert "102 validation videos also in the training files" in together.stderr
    assert garden("train", "apart", "trainer.train_steps=2").status == 0
    for mode in ("train_and_post_eval", "eval", "continuous_eval"):
        assert figures(garden(mode, "apart", "trainer.train_steps=4")) == figures(together)
