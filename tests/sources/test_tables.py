"""Videos as one array each, listed in a CSV."""

import pickle

import h5py
import numpy as np
import pytest

from benchmarks.fields import with_side_fields
from filmgate.config.data import RecordFormat
from filmgate.config.fields import InputConfig
from filmgate.data.field_types import read_values
from filmgate.data.layout import dequantize, quantize
from filmgate.registry.versions import find_model
from filmgate.sources.finding import find_shards
from filmgate.sources.reading import distinct_videos
from tests.kit import FRAMES, cli, write_arrays

ARRAY = np.arange(6, dtype=np.float16).reshape(3, 2)
DECLARED = {"run_time": InputConfig(type="numerical"), "live": InputConfig(type="binary")}


def videos(path):
    return list(distinct_videos(find_shards([str(path)]), RecordFormat()))


@pytest.mark.parametrize(
    "text",
    [
        "id,labels,run_time,live\na,1 4,2.5,1\nb,,,0\n",
        '\ufeffMy videos\r\n\r\nVideo ID;Labels;Run Time;Live;\r\n a ;"4;1";2,5;Yes;\r\n;;;;\r\nb;;N/A;FALSE;\r\n',
        'live\trun-time\tID\tlabels\n1.0\t25e-1\ta\t"[1, 4]"\nno\t\tb\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    for name in "ab":
        np.save(tmp_path / name, ARRAY)
    (tmp_path / "videos.csv").write_text(text, encoding="utf-8")
    found = videos(tmp_path)
    entries = find_shards([str(tmp_path)])[0].entries()
    assert [(entry.id, {row.label for row in entry.annotations}) for entry in entries] == [("a", {1, 4}), ("b", set())]
    expected = [{"run_time": 2.5, "live": 1}, {"run_time": np.nan, "live": 0}]
    np.testing.assert_equal([read_values(video.fields, DECLARED) for video in found], expected)


@pytest.mark.parametrize("cell", ["1,234", "12 min", "inf"])
def test_a_number_that_is_ambiguous_or_no_number(cell):
    with pytest.raises(ValueError, match=f"run_time: expected .*, found '{cell}'"):
        read_values({"runtime": cell}, DECLARED)


def test_npy_and_hdf5(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(ARRAY))
    with h5py.File(tmp_path / "b.h5", "w") as one, h5py.File(tmp_path / "all.hdf5", "w") as several:
        one["features"], several["x/c"], several["d"] = ARRAY, ARRAY, ARRAY + 1
    (tmp_path / "list.csv").write_text("id,file\na,\nb,\nc,all.hdf5:x/c\n")
    assert [video.frames.tolist() for video in videos(tmp_path / "list.csv")] == [ARRAY.tolist()] * 3


def test_bad_arrays_are_named_and_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    np.save(tmp_path / "objects.npy", np.array([Trap()]), allow_pickle=True)
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(Trap()))
    (tmp_path / "page.h5").write_text("<html>")
    arrays = {"cube": np.zeros((2, 2, 2)), "empty": np.zeros((0, 2)), "nan": ARRAY * np.nan, "cut": ARRAY}
    for name, array in {"good": ARRAY, "also": ARRAY, "wide": np.zeros((3, 5)), **arrays}.items():
        np.save(tmp_path / name, array)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-3])
    bad = ["objects", "pickle", "page", *arrays, "wide", "absent"]
    (tmp_path / "list.csv").write_text("\n".join(["id", "good", "also", *bad]))
    answer = cli("check", tmp_path / "list.csv", "--json")
    assert (answer.status, answer.json["videos"]) == (2, 2)
    assert [(each["record"], each["video_id"]) for each in answer.json["problems"]] == list(enumerate(bad, 4))
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.slow
def test_arrays_with_named_labels_and_fields_go_through_the_pipeline(project, monkeypatch, capsys):
    monkeypatch.setattr("filmgate.sources.shards.SHARD_VIDEOS", 200)
    rows = ["id,labels,region"]
    for video in with_side_fields(FRAMES.videos("v", 601)):
        np.save(project.folder / video.id, dequantize(video.frames))
        rows.append(
            f"{video.id},{'; '.join(f'Thing {label}' for label in video.labels)},{video.fields.get('region', '')}"
        )
    table = project.folder / "videos.csv"
    table.write_text("\n".join(rows[:-1]))
    data = {"train": "videos.csv", "num_classes": None, "test_fraction": 0.2}
    project.set(data=data, inputs={"region": {"type": "category"}}, model={"clusters": 32, "hidden": 32, "frames": 8})
    outcome = project.run(train={"epochs": 8, "learning_rate": 0.02})
    assert outcome.verdict.metrics["gap"] > 0.6
    assert outcome.status == "pushed"
    assert find_model(project.registry).card.vocabulary.name(3) == "Thing 3"

    output = project.folder / "out.csv"
    assert cli("predict", "--model", project.registry, "--input", table, "--output", output).status == 0
    scored = cli("score", "--predictions", output, "--truth", table, "--config", project.config_file(), "--json")
    assert scored.json["gap"] > 0.6

    table.write_text("\n".join(rows))
    project.preprocess()
    assert "packing 1 of 4 parts" in capsys.readouterr().err


@pytest.mark.parametrize("cell", ["1,200,300.5", "1.200.300,5", "1 200 300,5", "1'200'300.5", "1200300,5"])
def test_thousands_separators(cell):
    assert read_values({"runtime": cell}, DECLARED)["run_time"] == 1200300.5


@pytest.mark.slow
def test_video_level_bytes_go_through_to_the_push(project):
    write_arrays(project.folder, "videos", ["cat", "dog"], 200)
    for path in project.folder.glob("*.npy"):
        np.save(path, quantize(np.load(path) / 2))
    project.set(data={"train": "videos.csv", "num_classes": None}, train={"epochs": 10, "learning_rate": 0.02})
    assert project.run(model={"hidden": 8}).status == "pushed"
