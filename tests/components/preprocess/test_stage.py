import errno
import gzip
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.components.preprocess import pack
from filmgate.components.preprocess.stage import preprocess
from filmgate.config.data import SPLITS
from filmgate.data.layout import dequantize
from filmgate.data.store.index import Videos
from filmgate.data.store.reader import Store, in_batches
from filmgate.data.video import id_hash
from filmgate.registry.ledger import record_sides
from tests.kit import FRAMES, write_arrays

pytestmark = pytest.mark.slow


def part_times(project):
    return {path: path.stat().st_mtime_ns for path in Path(project.workdir, "parts").glob("*/frames.arrow")}


def test_the_store_holds_every_video_and_the_analysis_is_of_the_train_split(project, monkeypatch, real_analysis):
    monkeypatch.setattr(pack, "BLOCK_BYTES", 5000)
    synthetic = replace(FRAMES, longest=320)
    project.with_data(synthetic, shards=2, videos=40, test=10)
    zipped = project.folder / "train" / "train0001.tfrecord"
    zipped.write_bytes(gzip.compress(zipped.read_bytes()))
    names = {"train0000": 40, "train0001": 40, "test0000": 10}
    originals = {id_hash(video.id): video for name, count in names.items() for video in synthetic.videos(name, count)}

    snapshot, dataset = project.preprocess(preprocess={"beam": {"runner": "DirectRunner"}})

    splits = {split: Videos.read(snapshot.folder("datasets", dataset.fingerprint), split) for split in SPLITS}
    assert sorted(np.concatenate([videos.hash for videos in splits.values()]).tolist()) == sorted(originals)
    store = Store(snapshot.parts(dataset.parts, dataset.layout))
    for batch in (batch for videos in splits.values() for batch in in_batches(videos, 7)):
        for key, frames, length, labels in zip(
            batch.hash, store.whole(batch), batch.frames, batch.label_ids(), strict=True
        ):
            assert np.array_equal(frames[:length], originals[key].frames)
            assert tuple(labels[labels >= 0]) == originals[key].labels

    train = [originals[key] for key in splits["train"].hash]
    pooled = np.array([dequantize(video.frames).mean(axis=0) for video in train])
    assert dataset.feature_means == pytest.approx(pooled.mean(axis=0), abs=1e-5)
    assert dataset.feature_variances == pytest.approx(pooled.var(axis=0), abs=1e-5)
    assert dataset.class_counts == [sum(label in video.labels for video in train) for label in range(10)]


def test_only_new_or_rewritten_shards_are_packed(project, capsys):
    _, first = project.with_data().preprocess()
    before = part_times(project)
    assert project.preprocess(train={"learning_rate": 0.5})[1] == first

    synthetic = replace(FRAMES, layout=first.layout, seed=1)
    synthetic.write(project.folder / "train", "train", shards=1, videos=50)
    synthetic.write(project.folder / "train", "new", shards=1, videos=20)
    _, second = project.preprocess()
    assert "packing 2 of 5 parts" in capsys.readouterr().err
    assert sum(second.videos.values()) == sum(first.videos.values()) - 30
    assert part_times(project).items() > before.items()


def test_beam_takes_options_from_the_config(project):
    flags = ["--direct_num_workers=2", "--direct_running_mode=multi_threading"]
    with pytest.raises(InputError, match=r"preprocess\.beam.*NoSuchRunner"):
        project.with_data().preprocess(preprocess={"beam": {"runner": "NoSuchRunner"}})
    with pytest.raises(InputError, match="no option direct_num_wrokers"):
        project.preprocess(preprocess={"beam": {"direct_num_wrokers": 2}})
    assert sum(project.preprocess(preprocess={"beam": flags})[1].videos.values()) == 600


def test_a_run_stops_when_most_of_a_split_has_changed_since_the_snapshot(project):
    snapshot = project.with_data().snapshot()
    FRAMES.write(project.folder / "test", "test", shards=1, videos=5)
    with pytest.raises(Failure, match=r"test0000\.tfrecord has changed"):
        preprocess(snapshot)


def test_a_run_goes_on_without_a_shard_that_has_gone(project):
    snapshot = project.with_data().snapshot()
    (project.folder / "train/train0001.tfrecord").unlink()
    dataset = preprocess(snapshot)
    assert sum(dataset.videos.values()) == 500
    assert dataset.gone == [str(project.folder / "train/train0001.tfrecord")]


def test_a_run_goes_on_with_the_rows_that_it_listed_less_the_arrays_that_have_gone(project):
    write_arrays(project.folder, "videos", ["cat", "dog"], 60)
    project.settings["data"] = {"train": "videos.csv"}
    snapshot = project.snapshot()
    (project.folder / "videos-0.npy").rename(project.folder / "aside")
    with (project.folder / "videos.csv").open("a") as table:
        table.write("\nlate,cat")
    assert sum(preprocess(snapshot).videos.values()) == 59

    (project.folder / "aside").rename(project.folder / "videos-0.npy")
    assert sum(preprocess(snapshot).videos.values()) == 60


def test_different_arrays_with_one_path_in_two_folders_are_both_kept(project):
    rng = np.random.default_rng(0)
    for path in (f"{side}/{name}/{number}.npy" for side in "ab" for name in ("cat", "dog") for number in range(20)):
        (project.folder / path).parent.mkdir(parents=True, exist_ok=True)
        np.save(project.folder / path, rng.normal(size=8))
    shutil.copy(project.folder / "a/cat/0.npy", project.folder / "b/cat/0.npy")
    project.settings["data"] = {"train": "a", "test": "b"}
    videos = project.preprocess()[1].videos
    assert (videos["train"] + videos["validate"], videos["test"]) == (39, 40)


def test_it_checks_for_room_first(project, monkeypatch):
    monkeypatch.setattr(storage, "free_bytes", lambda uri: 1000)
    with pytest.raises(Failure, match="second copy of the data"):
        project.with_data().preprocess()


def test_a_disk_that_fills_keeps_the_finished_parts(project, monkeypatch, capsys):
    write_matrix, written = pack.write_matrix, []

    def until_full(uri, blocks, *shape):
        def failing():
            yield from blocks
            raise OSError(errno.ENOSPC, "No space left on device")

        written.append(uri)
        return write_matrix(uri, blocks if len(written) < 3 else failing(), *shape)

    with monkeypatch.context() as patch:
        patch.setattr(pack, "write_matrix", until_full)
        with pytest.raises(Failure, match="The disk is full") as failure:
            project.with_data().preprocess()
    assert "while running" not in str(failure.value)
    assert len(part_times(project)) == 2
    assert sum(project.preprocess()[1].videos.values()) == 600
    assert "packing 2 of 4 parts" in capsys.readouterr().err


def test_the_first_dataset_is_used_again_once_the_registry_has_its_shares(project):
    snapshot, first = project.with_data().preprocess()
    first.shares.create(f"{snapshot.registry}/shares.json")
    record_sides(snapshot.folder("datasets", first.fingerprint), snapshot.registry)
    assert project.preprocess()[1].fingerprint == first.fingerprint

    other_shares = first.shares.model_copy(update={"test_fraction": 0.4})
    Path(snapshot.registry, "shares.json").write_bytes(other_shares.encode())
    assert project.preprocess()[1].fingerprint != first.fingerprint
