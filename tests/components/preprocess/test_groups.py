"""Clips that share a source, and the splits of a small project."""

import numpy as np
import pytest

from filmgate.registry import Registry
from filmgate.sources.records.decode import Record
from filmgate.sources.records.encode import write_shard
from tests.kit import VIDEO, VIDEOS, cli

pytestmark = pytest.mark.slow


def clips(sources=150, each=8):
    """A source's clips look alike and share a class, which shows only faintly in what they have in common."""
    rng = np.random.default_rng(0)
    classes = rng.normal(size=(10, VIDEO.width))
    for source in range(sources):
        scene = 0.3 * classes[source % 10] + rng.normal(size=VIDEO.width)
        for number in range(each):
            frames = (scene + 0.2 * rng.normal(size=(1, VIDEO.width))).astype(np.float32)
            yield Record(f"{source}-{number}", VIDEO, frames, labels=(source % 10,), fields={"scene": f"c{source}"})


def test_a_group_key_keeps_a_source_on_one_side_and_the_score_honest(project):
    write_shard(project.folder / "clips.tfrecord", clips())
    project.set(data={"train": "clips.tfrecord", "test_fraction": 0.3}, model={"hidden": 128, "input_dropout": 0})
    project.set(train={"epochs": 15, "learning_rate": 0.01})
    leaky, honest = project.run(), project.run(data={"group_key": "scene"}, registry="grouped")
    assert leaky.verdict.metrics["hit_at_one"] > 0.95
    assert honest.verdict.metrics["hit_at_one"] < 0.7

    snapshot, dataset = project.preprocess(data={"group_key": "scene"}, registry="grouped")
    reader = snapshot.reader(dataset)
    sides = [{name.split("-")[0] for name in reader.ids(reader.videos(split))} for split in dataset.videos]
    assert sum(map(len, sides)) == len(set.union(*sides)) == 150
    # The first champion knew of no groups, so it has seen nearly every source.
    regrouped = project.run(data={"group_key": "scene"})
    assert (regrouped.status, regrouped.videos) == ("rejected", honest.videos)
    assert "which flatters it" in regrouped.verdict.reason
    # The new sides hold, and are not dealt a third time.
    _, later = project.preprocess(data={"group_key": "scene", "test_fraction": 0.1})
    assert later.videos == honest.videos


def test_a_small_project_holds_out_more_and_no_video_changes_sides_as_it_grows(project):
    def sides():
        snapshot, dataset = project.preprocess()
        return {split: set(snapshot.reader(dataset).videos(split).hash.tolist()) for split in dataset.videos}

    VIDEOS.write(project.folder / "train", "first", 1, 600)
    project.set(data={"validate_fraction": None}, model={"hidden": 16})
    assert project.run().videos["test"] >= 120
    before, shares = sides(), Registry(project.registry).shares()
    VIDEOS.write(project.folder / "train", "later", 1, 3000)
    after = sides()
    assert all(before[split] <= after[split] for split in before)
    assert len(after["test"]) == pytest.approx(3600 * shares.test_fraction, rel=0.1)


def test_a_test_split_that_is_too_small_is_announced(project, capsys):
    VIDEOS.write(project.folder / "train", "first", 1, 150)
    VIDEOS.write(project.folder / "test", "test", 1, 4)
    project.set(data={"test": "test"})
    advice = "has 4 videos, and the gate needs 5 to tell a good model from luck. Add new videos to data.test"
    assert advice in cli("check", "--config", project.config_file(), "--workdir", project.workdir).stdout
    project.preprocess()
    assert advice in capsys.readouterr().err
