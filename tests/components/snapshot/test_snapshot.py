import os

import pytest

from filmgate.runtime.errors import InputError
from tests.kit import VIDEOS


def test_the_key_follows_the_data_and_the_settings_that_matter(project):
    key = project.with_data().snapshot().key
    assert project.snapshot(train={"feed_threads": 3}, data={"train": "train"}).key == key
    assert project.snapshot(gate={"min_gain": 0.01}).key != key
    os.utime(project.folder / "train" / "train0000.tfrecord", (1, 1))
    assert project.snapshot().key != key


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
