"""Segments from the table to the report, on videos with planted classes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fields import with_side_fields
from filmgate.base.errors import InputError
from filmgate.inference.export import LoadedExport
from filmgate.registry.versions import Registry, find_model
from filmgate.sources.records.encode import write_shard
from filmgate.tasks.segments.judging import SegmentEvaluator
from tests.kit import FRAMES, Project

pytestmark = pytest.mark.slow

WORLD = replace(FRAMES, shortest=20, longest=43)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("segments")).with_data(WORLD, videos=150, test=20)
    WORLD.write(project.folder / "rated", "rated", 2, 300, rated=True)
    data = {"segments": "rated", "test_fraction": 0.3}
    return project.set(data=data, model={"type": "mlp"}, train={"epochs": 6}, gate={"metric": "segment_map"})


@pytest.fixture(scope="module")
def evaluator(project):
    snapshot, dataset = project.preprocess()
    data = snapshot.reader(dataset)
    return SegmentEvaluator(data, data.ratings.rated(data.videos("test")))


def test_a_rating_is_a_view_of_its_videos_frames(evaluator):
    videos = evaluator.videos[::7]
    (ratings, owner), views = evaluator.data.ratings.of(videos), evaluator.data.ratings.as_videos(videos)
    whole, clips = evaluator.store.whole(videos), evaluator.store.whole(views)
    assert (ratings.hash == videos.hash[owner]).all()
    assert set(ratings.length) > {5}
    for clip, video, start, length in zip(clips, owner, ratings.start, ratings.length, strict=True):
        assert np.array_equal(clip[:length], whole[video, start : start + length])


def test_segments_beat_the_whole_video_and_fine_tuning_passes_the_gate(project, evaluator):
    labels_alone = project.run()
    served = LoadedExport(find_model(project.registry))
    own, whole = (replace(evaluator, whole_video=x).evaluate([served])[0].metrics()["segment_map"] for x in (0, 1))
    assert labels_alone.verdict.metrics["segment_map"] == pytest.approx(own)
    assert own > whole + 0.1

    tuned = project.run(train={"segment_epochs": 6, "segment_learning_rate": 0.003})
    assert tuned.status == "pushed", tuned.verdict.reason
    assert tuned.verdict.metrics["gap"] == labels_alone.verdict.metrics["gap"]
    assert {row.name: row.videos for row in tuned.verdict.comparisons}["segment_map"] == len(evaluator.videos)
    page = Path(Registry(project.registry).report(tuned.key)).read_text()
    assert page.count('class="track"') >= 4
    assert "Then fine-tuned" in page


def test_the_cap_counts_unrated_windows_too(evaluator):
    class ByStart:
        def call(self, signature, clips, segments):
            return {"scores": np.tile(1 / (2 + segments[..., :1]), 10).astype(np.float32)}

    (results,) = evaluator.evaluate([ByStart()])
    capped = evaluator.within_cap(results.rated, ByStart(), cap=len(evaluator.videos))
    assert (capped.submitted == (evaluator.data.ratings.of(evaluator.videos)[0].start == 0)).all()


@pytest.mark.parametrize("settings", [{}, {"train": {"segment_epochs": 1}, "gate": {"metric": "gap"}}])
def test_segment_settings_need_ratings(project, settings):
    with pytest.raises(InputError, match="split has no segment ratings"):
        project.preprocess(data={"segments": []}, **settings)


def test_fine_tuning_beside_a_second_output(tmp_path):
    write_shard(tmp_path / "train", with_side_fields(FRAMES.videos("v", 100, rated=True)))
    project = Project(tmp_path).set(data={"train": "train"}, model={"type": "mlp", "hidden": 8})
    outputs = {"labels": {"type": "labels"}, "hit": {"type": "binary"}}
    *_, training = project.train(outputs=outputs, train={"segment_epochs": 2, "learning_rate": 0.02})
    first, last = training.fine_tuning.history
    assert last.loss < first.loss
