import json

import pytest

from docs.config_reference import reference
from filmgate.base.errors import InputError
from filmgate.config import load_config
from filmgate.config.loading import split_overrides
from filmgate.config.private import settings_in_full
from tests.kit import ROOT

BASE = "data:\n  train: shards/*.tfrecord\n"


def load(tmp_path, text, *overrides):
    path = tmp_path / "config.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(str(path), overrides)


@pytest.mark.parametrize(
    "text",
    [
        BASE + "train: {learning_rate: 1e-4, epochs: 1e1}\nmodel: {type: dbof}\n",
        "\ufeff"
        + (BASE + "train:\n  learning_rate: 0.0001\n  epochs: '10'\nmodel:\n  type: DBoF\ngate:\n").replace(
            "\n", "\r\n"
        ),
        json.dumps(
            {
                "data": {"train": ["shards/*.tfrecord"]},
                "train": {"learning_rate": 1e-4, "epochs": 10},
                "model": {"type": "dbof"},
            },
            indent="\t",
        ),
    ],
)
def test_every_spelling_gives_the_same_config(tmp_path, text):
    config = load(tmp_path, text)
    assert config.data.train == (f"{tmp_path}/shards/*.tfrecord",)
    assert config.stated() == {"model": {"type": "dbof"}, "train": {"epochs": 10, "learning_rate": 1e-4}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("train: {epoch: 3}", "train.epoch is not a setting; did you mean train.epochs?"),
        ("trian: {epochs: 3}", "did you mean train?"),
        ("model: {learning_rate: 0.1}", "did you mean train.learning_rate?"),
        ("train: {Batch-Size: 3}", "did you mean train.batch_size?"),
        ("train.epochs: 3", "nested keys"),
        ("train: {epochs: many}", "train.epochs: should be a valid integer"),
        ("train: {epochs: true}", "train.epochs: expected a value, not true or false"),
        ("train: {epochs: 0}", "train.epochs: should be greater than 0; got 0"),
        ("train: {learning_rate: .nan}", "train.learning_rate"),
        ("model: {type: dbfo}", "Did you mean dbof?"),
        ("model: mlp", "model is a section, with keys such as model.type"),
        ("model: {type: mlp, clusters: 8}", "clusters has no effect on mlp"),
        ("gate: {metric: gapp}", "Did you mean gap?"),
        ("train: {schedule: {decay: piecewise}}", "go together"),
        ("train: {epochs: 1}\ntrain: {seed: 2}", "line 4: not valid YAML or JSON: train is given twice"),
        ("train: &a {schedule: *a}", "without end"),
        ("train: {epochs: [", "not valid YAML or JSON"),
        ("train: !!python/object/apply:os.getcwd []", "not valid YAML or JSON"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, expected):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, BASE + text)
    assert expected in str(refusal.value)
    assert "config.yaml" in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "expected settings"),
        (b"data: {}", "data.train is required"),
        ("é".encode("utf-16"), "UTF-8"),
        (b"#" * 2**21, "at most"),
    ],
    ids=["empty", "no-train", "utf-16", "huge"],
)
def test_a_file_that_is_no_config(tmp_path, content, expected):
    with pytest.raises(InputError, match=expected):
        load(tmp_path, content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="no such config file"):
        load_config(str(tmp_path / "absent.yaml"))


def test_paths_start_at_the_file_and_overrides_at_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("HOME", "/home/someone")
    config = load(
        tmp_path, BASE + "  vocabulary: ~/my words.csv\nregistry: ../models\n", "data.test=2024", "train.seed=3"
    )
    assert config.data.vocabulary == "/home/someone/my words.csv"
    assert config.registry == str(tmp_path.parent / "models")
    assert config.data.test == (str(tmp_path / "here" / "2024"),)
    assert config.train.seed == 3


def test_a_config_survives_being_passed_as_text(tmp_path):
    folder = tmp_path / "odd [1] name"
    folder.mkdir()
    config = load(folder, BASE + "  validate: v\npreprocess: {beam: {direct_num_workers: 2, experiments: [a, b]}}")
    assert config.preprocess.beam == ("--direct_num_workers=2", "--experiments=a", "--experiments=b")
    assert load_config(json.dumps(settings_in_full(config))) == config


def test_overrides_in_one_string():
    assert split_overrides("a.b=1,c=[2, 3], d=x\ne=y") == ["a.b=1", "c=[2, 3]", " d=x", "e=y"]


def test_settings_that_do_not_change_the_result_are_no_part_of_its_name(tmp_path):
    assert load(tmp_path, BASE, "train.feed_threads=3", "registry=x", "cluster.train.gpus=8").stated() == {}


def test_the_reference_is_current():
    assert (ROOT / "docs" / "config.md").read_text() == reference(), "run `make generated`"


def test_a_section_that_is_switched_on_is_part_of_the_name(tmp_path):
    assert load(tmp_path, BASE, "model.lookup={}").stated() == {"model": {"lookup": {}}}
