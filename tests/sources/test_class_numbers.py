"""The classes of data whose labels are numbers, with no vocabulary and no `data.num_classes`."""

import numpy as np
import pytest

from filmgate import storage
from filmgate.components.evaluate.gate import compatibility
from filmgate.data.vocabulary import Vocabulary
from filmgate.registry import Registry, StoredModel
from filmgate.runs.stored_shards import load_shard
from filmgate.storage.documents import MANIFEST
from filmgate.storage.integrity import write_checksums
from tests.kit import cli, example, write_arrays, write_records
from tests.registry.fakes import candidate, card, judged

OWN_FEATURES = {"embedding": [0.5] * 8}
YT8M_FEATURES = {"mean_rgb": [0.5] * 1024, "mean_audio": [0.5] * 128}


@pytest.fixture
def project(project):
    project.settings = {"data": {"train": "data"}}
    return project


def table(project, *labels):
    write_arrays(project.folder / "data", "videos", list(map(str, labels)), len(labels))


def records(project, *labels, features=OWN_FEATURES, name="a"):
    shard = [example(f"{name}{label}", [label], **features) for label in labels]
    write_records(project.folder / "data" / f"{name}.tfrecord", shard)


def folders(project, *labels):
    for label in labels:
        (project.folder / "data" / str(label)).mkdir(parents=True)
        np.save(project.folder / "data" / str(label) / "a.npy", np.full(4, label, np.float32))


def names(project):
    vocabulary = project.snapshot().vocabulary
    return [vocabulary.name(index) for index in range(len(vocabulary))]


def push_champion(project, vocabulary):
    model = candidate(project.workdir, 0)
    stored = card(fingerprint=model.card.fingerprint, identity=["weights"], vocabulary=vocabulary)
    storage.write_bytes(model.path(MANIFEST), stored.encode())
    write_checksums(model.folder)
    judged(project.workdir, project.registry, StoredModel(model.folder), "first")()
    return Registry(project.registry).model(stored.fingerprint).card


@pytest.mark.parametrize("write", [table, records, folders])
def test_three_classes_give_three_outputs(project, write):
    write(project, 0, 1, 2)
    assert len(project.snapshot().vocabulary) == 3


@pytest.mark.parametrize("write", [table, records])
def test_a_number_is_its_own_id_across_gaps_and_additions(project, write):
    write(project, 1, 2, 7)
    first = project.snapshot().vocabulary
    assert first == Vocabulary.unnamed(8)
    push_champion(project, first)
    write(project, 1, 2, 5, 7, 9)
    assert project.snapshot().vocabulary == Vocabulary.unnamed(10)


def test_numbers_that_are_far_apart_are_names_and_stay_so(project):
    table(project, 2019, 2020, 2021)
    assert names(project) == ["2019", "2020", "2021"]
    push_champion(project, project.snapshot().vocabulary)
    table(project, 5, 2019, 2020, 2021)
    assert names(project) == ["2019", "2020", "2021", "5"]
    snapshot = project.snapshot()
    shard = load_shard(snapshot.sources[0], snapshot.workdir)
    assert shard.listing.annotations["class"].to_pylist() == [3, 0, 1, 2]


@pytest.mark.parametrize(
    ("features", "labels", "count"),
    [(YT8M_FEATURES, (3, 1500), 3862), (YT8M_FEATURES, (0, 1, 2), 3), (OWN_FEATURES, (3, 1500), 1501)],
)
def test_only_youtube_8ms_records_get_its_class_count(project, features, labels, count):
    records(project, *labels, features=features)
    assert len(project.snapshot().vocabulary) == count


def test_a_wild_label_is_a_bad_record_and_sizes_nothing(project):
    records(project, 0, 1, 2, 900_000)
    [problem] = cli("check", project.folder / "data", "--json").json["problems"]
    assert "expected labels from 0 to 2, found 900000" in problem["detail"]


@pytest.mark.parametrize("labels", [(0, 1, 2), (2019, 2020)])
def test_a_champion_with_3862_outputs_is_still_comparable(project, labels):
    table(project, *labels)
    champion = push_champion(project, Vocabulary.unnamed(3862))
    vocabulary = project.snapshot().vocabulary
    assert vocabulary == champion.vocabulary
    assert compatibility.difference(card(vocabulary=vocabulary), champion) is None


def test_init_leaves_room_for_a_new_class(project):
    table(project, 0, 1, 2)
    config = project.folder / "made.yaml"
    cli("init", project.folder / "data", "--output", config)
    table(project, 0, 1, 2, 3)
    assert cli("check", project.folder / "data", "--config", config, "--json").json["problems"] == []
