"""The shapes in which people keep labels and features all mean the same."""

import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from filmgate import storage
from filmgate.config import load_config
from filmgate.sources.class_choice import with_classes
from filmgate.sources.finding import project_shards
from filmgate.sources.reading import distinct_entries
from tests.kit import cli, example, write_arrays, write_records

TRUTH = {"a": {"cat", "dog"}, "b": {"dog"}, "c": {"owl"}}
PLAIN = "id,labels\na,cat;dog\nb,dog\nc,owl\n"
VALUES = {name: np.arange(8, dtype=np.float32).reshape(2, 4) + at for at, name in enumerate(TRUTH)}
MATRIX = np.stack([each[0] for each in VALUES.values()])


@pytest.fixture
def folder(tmp_path):
    for name, values in VALUES.items():
        np.save(tmp_path / name, values)
    return tmp_path


def read(table, **data):
    config = load_config(json.dumps({"data": {"train": str(table), **data}}))
    shards, labelling = with_classes(project_shards(config), config)
    vocabulary = labelling.vocabulary
    listed = list(distinct_entries(shards, config.data.records))
    labels = {entry.id: {vocabulary.name(row.label) for row in entry.annotations} for entry, _ in listed}
    return labels, [video.frames.tolist() for _, video in listed]


def check(folder, text, *options, **settings):
    (folder / "t.csv").write_text(text)
    (folder / "config.yaml").write_text(json.dumps({"data": {"train": "t.csv"}, **settings}))
    return cli("check", folder / "t.csv", "--config", folder / "config.yaml", *options)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("labels", "Tags"),
        PLAIN.replace("id,labels", "video,actions"),
        "path,label\na.npy,cat|dog\nb.npy,dog\nc.npy,owl\n",
        "id,class\na,cat\nb,dog\nc,owl\na,dog\n",
        "video,type,start,end\na,cat,0,1\na,dog,0.5,2\na,dog,1,2\nb,dog,0,1\nc,owl,0,1\n",
        "id,labels\na,cat 0.5 1.0;dog 0 2.0\nb,dog 0.2 1.5\nc,owl 0.0 1\n",
        "id,labels\n a ,cat; Dog \nb,dog\nc,owl\nTotal,\n".replace("b,dog", "b,dog;dog"),
        "id,labels\na,\"['cat', 'dog']\"\nb,['dog']\nc,['owl']\n",
    ],
    ids=["tags", "video", "path", "row a label", "row an event", "times", "untidy", "python lists"],
)
def test_ways_of_writing_labels(folder, text):
    (folder / "t.csv").write_text(text)
    assert read(folder / "t.csv") == (TRUTH, [each.tolist() for each in VALUES.values()])


def parquet(folder):
    pq.write_table(
        pa.table({"id": list(TRUTH), "labels": list(map(sorted, TRUTH.values())), "x": MATRIX.tolist()}),
        folder / "t.parquet",
    )
    return "t.parquet"


def wide(folder):
    rows = [
        f"{line},{','.join(map(str, row))}"
        for line, row in zip(PLAIN.splitlines(), [["f0,f1,f2,f3"], *MATRIX], strict=True)
    ]
    (folder / "t.csv").write_text("\n".join(rows))


def matrix(folder):
    np.save(folder / "t.npy", MATRIX)


def npz(folder):
    for name, row in zip(TRUTH, MATRIX, strict=True):
        np.savez(folder / name, features=row.reshape(1, 4, 1, 1), frame_count=1)


def groups(folder):
    with h5py.File(folder / "all.h5", "w") as file:
        for name, row in zip(TRUTH, MATRIX, strict=True):
            file[f"{name}/features"] = row
    (folder / "t.csv").write_text("id,labels,file\na,cat;dog,all.h5:a\nb,dog,all.h5:b\nc,owl,all.h5:c\n")


def two_streams(folder):
    for name, row in zip(TRUTH, MATRIX, strict=True):
        np.save(folder / f"{name}_rgb", row[:3])
        np.save(folder / f"{name}_flow", row[3:])


@pytest.mark.parametrize("in_a_bucket", [False, True])
@pytest.mark.parametrize("write", [parquet, wide, matrix, npz, groups, two_streams])
def test_ways_of_keeping_features(tmp_path, root, write, in_a_bucket):
    (tmp_path / "t.csv").write_text(PLAIN)
    name = write(tmp_path) or "t.csv"
    for path in tmp_path.iterdir() if in_a_bucket else ():
        storage.copy(str(path), f"{root}/{path.name}")
    assert read(f"{root if in_a_bucket else tmp_path}/{name}") == (TRUTH, MATRIX[:, None].tolist())


def test_a_name_with_a_comma_is_one_class(folder):
    (folder / "t.csv").write_text('id,labels\na,"Dog, barking"\nb,"Dog, barking"\nc,Owl\n')
    assert read(folder / "t.csv")[0] == {"a": {"Dog, barking"}, "b": {"Dog, barking"}, "c": {"Owl"}}


def test_numbers_that_are_names_keep_one_meaning_through_a_long_table(tmp_path):
    (tmp_path / "t.csv").write_text("id,labels\n" + "".join(f"v{n},{'1990' if n else 'older'}\n" for n in range(1200)))
    np.save(tmp_path / "t.npy", np.ones((1200, 4)))
    labels = read(tmp_path / "t.csv")[0]
    assert labels["v1"] == labels["v1199"] == {"1990"}


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        ("id,class,tags\na,cat,x\n", {}, ["'class' or 'tags'", "data.records.label_key"]),
        ("id,labels,budgets\na,cat,5\n", {"inputs": {"budget": {"type": "numerical"}}}, ["nearest is budgets"]),
        ("id;labels;cost\na;cat;1,5\nb;dog;12.500\n", {"inputs": {"cost": {"type": "numerical"}}}, ["12.500"]),
        (f"id,labels\na,{'x' * 3_000_000}\n", {}, ["over 1 MB"]),
    ],
    ids=["two label columns", "absent input", "ambiguous number", "huge cell"],
)
def test_what_cannot_be_told_stops(folder, text, settings, words):
    answer = check(folder, text, **settings)
    assert answer.status == 2
    assert [word for word in words if word not in answer.stderr] == []


def test_check_says_what_it_understood(tmp_path):
    write_arrays(tmp_path, "v", ["bowling"] * 30 + ["diving"] * 9 + ["bowlign"], 40)
    text = (tmp_path / "v.csv").read_text()
    said = check(tmp_path, text.replace("labels", "category")).stdout
    for words in ("labels from 'category'", "commonest: bowling (30)", "'bowlign'"):
        assert words in said
    assert "no labels were found" in check(tmp_path, text.replace("labels", "colour")).stdout


def test_values_far_from_the_rest_and_transposed_arrays_are_named(tmp_path):
    write_arrays(tmp_path, "v", ["cat", "dog"], 60, frames=5)
    np.save(tmp_path / "v-7", np.full((5, 24), -9999.0))
    assert "v-7" in cli("check", tmp_path / "v.csv").stderr
    for number in range(60):
        np.save(tmp_path / f"v-{number}", np.ones((24, 10 + number % 9)))
    assert "transposed" in cli("check", tmp_path / "v.csv").stderr


def test_records_of_other_tools(tmp_path):
    rng = np.random.default_rng(0)
    lists = [
        {"RGB/feature/floats": rng.normal(size=(3, 4)).tolist(), "RGB/feature/timestamp": [[0], [1], [2]]} for _ in "ab"
    ]
    found = cli("check", write_records(tmp_path / "a.tfrecord", [example(None, lists=x) for x in lists]), "--json").json
    assert (found["videos"], found["problems"]) == (2, [])
    floats = example(lists={"rgb": [rng.normal(size=128).astype("f4").tobytes()] * 3})
    assert "float32" in cli("check", write_records(tmp_path / "b.tfrecord", [floats])).stderr


def test_init_writes_a_config_that_check_accepts(tmp_path):
    write_arrays(tmp_path / "data", "train", ["cat", "dog"], 80)
    write_arrays(tmp_path / "data", "test", ["cat", "dog"], 20)
    assert cli("init", tmp_path / "data", "--output", tmp_path / "c.yaml").status == 0
    assert load_config(str(tmp_path / "c.yaml")).data.test == (str(tmp_path / "data/test.csv"),)
    assert cli("check", "--config", tmp_path / "c.yaml", "--json").json["videos"] == 100
    assert "is there already" in cli("init", tmp_path / "data", "--output", tmp_path / "c.yaml").stderr


@pytest.mark.slow
def test_a_row_added_in_the_middle_repacks_its_own_shard(project, monkeypatch, capsys):
    monkeypatch.setattr("filmgate.sources.shards.SHARD_VIDEOS", 40)
    write_arrays(project.folder, "v", ["cat", "dog"], 151)
    *lines, last = (table := project.folder / "v.csv").read_text().splitlines()
    table.write_text("\n".join(lines))
    project.set(data={"train": "v.csv", "num_classes": None}).preprocess()
    table.write_text("\n".join([*lines[:50], last, *lines[50:]]))
    assert sum(project.preprocess()[1].videos.values()) == 151
    assert "packing 2 of 5 parts" in capsys.readouterr().err  # the group that was full, now cut in two


def test_an_hdf5_file_that_many_shards_read_needs_room_once(project, monkeypatch, capsys):
    monkeypatch.setattr("filmgate.sources.shards.SHARD_VIDEOS", 10)
    with h5py.File(path := project.folder / "all.h5", "w") as file:
        file.update({f"v{n}": np.random.default_rng(n).random(2500, np.float32) for n in range(100)})
    rows = "".join(f"v{n},{n % 2},all.h5:v{n}\n" for n in range(100))
    (project.folder / "t.csv").write_text(f"id,labels,file\n{rows}")
    monkeypatch.setattr(storage, "free_bytes", lambda _: 3 * path.stat().st_size)
    snapshot, dataset = project.preprocess(data={"train": "t.csv"})
    assert (len(snapshot.sources), sum(dataset.videos.values())) == (10, 100)
    assert "1 file, 1.0 MB" in capsys.readouterr().err
