import os
import shutil

import pytest

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.config.loading import load_config
from tests.kit import VIDEOS, cli, with_same_crc, write_arrays


def test_the_key_follows_the_data_and_the_settings_that_matter(project):
    key = project.with_data().snapshot().key
    assert project.snapshot(train={"feed_threads": 3}, data={"train": "train"}).key == key
    assert project.snapshot(gate={"min_gain": 0.01}).key != key
    VIDEOS.write(project.folder / "train", "train", 1, 99)
    assert project.snapshot().key != key


def test_the_key_has_the_order_of_the_outputs_and_the_devices_that_decide_the_batch(project, monkeypatch):
    def key(*overrides):
        return take_snapshot(load_config(project.config_file(), overrides), project.workdir).key

    first, second = "outputs.a.type=binary", "outputs.b.type=binary"
    project.with_data()
    assert key(first, second) != key(second, first)
    before = key(), key("train.scaling=more")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert (key() == before[0], key("train.scaling=more") == before[1]) == (True, False)


def test_the_same_bytes_touched_copied_or_moved_are_the_same_run(project, root):
    def identity(**data):
        snapshot = project.snapshot(data=data)
        return snapshot.key, set(snapshot.part_names)

    before, shard = project.with_data() and identity(), project.folder / "train" / "train0000.tfrecord"
    os.utime(shard, (1, 1))
    assert identity() == before
    shutil.copy(shard, shard.with_stem("copy"))
    shard.rename(shard.with_stem("moved"))
    assert identity() == before
    storage.copy(str(shard.parent), f"{root}/train")
    assert identity(train=f"{root}/train") == before


def test_other_bytes_of_the_same_size_and_crc_are_another_run(project):
    before = project.with_data().snapshot()
    shard = project.folder / "train" / "train0000.tfrecord"
    shard.write_bytes(with_same_crc(shard.read_bytes(), 100))
    after = project.snapshot()
    assert after.key != before.key
    assert after.part_names[0] != before.part_names[0]


def test_an_object_in_a_bucket_is_read_once(project, root, proxy):
    storage.copy(str(project.with_data().folder / "train"), f"{root}/train")
    first = project.snapshot(data={"train": f"{root}/train"})
    proxy.downloaded.clear()
    assert project.snapshot(data={"train": f"{root}/train"}).key == first.key
    assert not proxy.downloaded


@pytest.mark.parametrize("form", ["under a customer-managed key", "compressed"])
def test_objects_give_what_the_same_files_on_a_disk_do(project, root, proxy, form):
    write_arrays(project.folder / "arrays", "train", ["cat", "dog"], 12)
    project.with_data(videos=20, test=20)
    storage.copy(str(project.folder), root)
    proxy.has_own_key = form == "under a customer-managed key"
    for file in storage.walk(root) if form == "compressed" else ():
        proxy.compress(file.uri)

    for data in ("train", "arrays/train.csv"):
        on_disk = take_snapshot(load_config(f"data: {{train: {project.folder}/{data}}}"), project.workdir)
        in_bucket = take_snapshot(load_config(f"data: {{train: {root}/{data}}}"), project.workdir)
        assert in_bucket.part_names == on_disk.part_names
        checked = cli("check", f"{root}/{data}", "--json").json
        assert (checked["videos"], checked["problems"]) == (60 if data == "train" else 12, [])
    assert storage.checksums(f"{root}/train") == storage.checksums(str(project.folder / "train"))
    table = (project.folder / "arrays/train.csv").read_bytes()
    assert storage.read_bytes(f"{root}/arrays/train.csv") == table
    assert storage.read_bytes(f"{root}/arrays/train.csv", range(3, 9)) == table[3:9]
    with storage.fetched(f"{root}/arrays") as folder:
        assert (folder / "train.csv").read_bytes() == table


def test_a_file_matched_twice_is_listed_once(project):
    sources = project.with_data().snapshot(data={"train": ["train", "train/*1.tfrecord"]}).sources
    assert [source.role for source in sources] == ["train"] * 3 + ["test"]


def test_the_vocabulary_gives_the_class_count(project):
    VIDEOS.write_vocabulary(project.folder / "words.csv")
    project.with_data().set(data={"vocabulary": "words.csv"})
    assert project.snapshot(data={"num_classes": None}).vocabulary.name(9) == "Train"
    with pytest.raises(InputError, match=r"num_classes is 12, but .* lists 10"):
        project.snapshot(data={"num_classes": 12})
    with pytest.raises(InputError, match="no such file"):
        project.snapshot(data={"vocabulary": "absent.csv"})
