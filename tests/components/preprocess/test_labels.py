"""Labels are rows about videos, and never part of them."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from filmgate import storage
from filmgate.components.preprocess import stage
from filmgate.config import SPLITS
from filmgate.data.store import read_table
from filmgate.data.video import id_hash
from filmgate.registry import Registry, Shares
from filmgate.sources.records.encode import write_shard
from tests.components.preprocess.projects import (
    by_name,
    class_folders,
    labels_of,
    table_of_arrays,
    understood,
    wide_table,
)
from tests.kit import FRAMES, cli, example, write_arrays, write_records

pytestmark = pytest.mark.usefixtures("no_analysis")


def parts(project):
    return set(storage.names(f"{project.workdir}/parts"))


LABELS = {f"v{number:02}": ("cat", "dog")[number % 2] for number in range(60)}
SWAPPED = {video: "dog" if label == "cat" else "cat" for video, label in LABELS.items()}


@pytest.mark.parametrize("write", [table_of_arrays, wide_table, class_folders])
def test_new_labels_pack_nothing_and_move_no_video(project, monkeypatch, write):
    monkeypatch.setattr("filmgate.sources.shards.SHARD_VIDEOS", 25)
    project.set(data={"train": write(project.folder, LABELS), "num_classes": None})
    before, packed = by_name(understood(project)), parts(project)
    corrected = SWAPPED | {"v07": "owl"}
    write(project.folder, corrected)
    assert by_name(understood(project)) == {video: (before[video][0], [corrected[video]]) for video in LABELS}
    assert parts(project) == packed
    assert len(packed) == 3


def test_a_bad_label_is_mended_without_packing(project):
    (project.folder / "classes.txt").write_text("cat\ndog\n")
    data = {"train": table_of_arrays(project.folder, LABELS | {"v00": "cta"}), "vocabulary": "classes.txt"}
    project.set(data=data | {"num_classes": None, "max_bad_fraction": 0.1})
    assert "v00" not in understood(project)
    packed = parts(project)
    table_of_arrays(project.folder, LABELS)
    assert understood(project)["v00"][1] == ["cat"]
    assert parts(project) == packed


def test_the_side_of_a_record_with_no_id_does_not_depend_on_its_labels(project):
    def sides(label):
        records = [example(None, [label], mean_rgb=[float(number), 1.0]) for number in range(100, 160)]
        write_records(project.folder / "train/a.tfrecord", records)
        snapshot, dataset = project.preprocess()
        return [snapshot.reader(dataset).videos(split).hash.tolist() for split in SPLITS]

    assert sides(1) == sides(2)


def test_a_registry_of_an_earlier_release_keeps_the_sides_of_its_arrays(project):
    Shares(format=1, validate_fraction=0.2, test_fraction=0.2).create(Registry(project.registry).path("shares.json"))
    project.set(data={"train": class_folders(project.folder, LABELS), "num_classes": None})
    tested = {video for video, label in LABELS.items() if id_hash(f"{label}/{video}") < 0.2 * 2**64}
    assert tested
    for labels in (LABELS, SWAPPED):
        class_folders(project.folder, labels)
        assert {video for video, (split, _) in by_name(understood(project)).items() if split == "test"} == tested


def test_a_part_of_records_holds_no_label_and_what_was_lifted_out_is_made_again(project):
    write_shard(project.folder / "a.tfrecord", FRAMES.videos("v", 60, rated=True))
    project.set(data={"train": "a.tfrecord"})
    before = understood(project)
    (facts,) = Path(project.workdir).glob("parts/*/facts.arrow")
    assert read_table(str(facts)).column_names == ["key", "hash", "frames", "frame_rate", "peak", "no_sound", "sketch"]

    (listing,) = Path(project.workdir).glob("listings/*")
    listing.write_bytes(listing.read_bytes().replace(b"v-17", b"v-99"))
    shutil.rmtree(Path(project.workdir, "datasets"))
    assert understood(project) == before


@pytest.mark.parametrize("write", [table_of_arrays, wide_table])
def test_no_step_after_the_snapshot_opens_the_table(project, write):
    snapshot = project.snapshot(data={"train": write(project.folder, LABELS), "num_classes": None})
    (project.folder / "t.csv").unlink()
    assert sum(stage.preprocess(snapshot).videos.values()) == 60


def test_an_empty_cell_is_not_labelled_and_a_dash_is_none_of_the_classes(project):
    labels = LABELS | {"v00": "", "v01": "N/A", "v02": "-", "v03": "[]"}
    project.set(data={"train": table_of_arrays(project.folder, labels), "num_classes": None})
    videos = understood(project)
    assert (LABELS.keys() - videos.keys(), videos["v02"][1], videos["v03"][1]) == ({"v00", "v01"}, [], [])
    checked = cli("check", "--config", project.config_file(), "--json").json
    assert (checked["videos"], checked["unlabelled"], sum(checked["splits"].values())) == (60, 2, 58)


def test_beside_another_output_an_unlabelled_video_stays_with_every_class_unknown(project):
    write_arrays(project.folder, "v", ["cat", "dog", ""], 60, big=lambda label: int(label == "dog"))
    outputs = {"labels": {"type": "labels"}, "big": {"type": "binary"}}
    snapshot, dataset = project.preprocess(data={"train": "v.csv", "num_classes": None}, outputs=outputs)
    reader = snapshot.reader(dataset)
    train = reader.videos("train")
    is_labelled = [int(video.removeprefix("v-")) % 3 < 2 for video in reader.ids(train)]
    assert sum(dataset.videos.values()) == 60
    assert train.known(2).tolist() == [[known, known] for known in is_labelled]


def test_labels_shows_how_a_table_was_understood(project):
    table_of_arrays(project.folder, LABELS)
    rows = [
        "Video;Label;Start;End;Camera",
        "v00;Cat ;1,5;0:04;=north",
        "v00;cat;;;",
        "v01;cat;;;s",
        "v02;-;;;s",
        "v03;;;;s",
    ]
    (project.folder / "t.csv").write_text("\n".join(rows))
    data = {"train": "t.csv", "num_classes": None, "group_key": "camera"}
    answer, written = labels_of(project, data=data)
    assert list(written[0]) == ["id", "name", "start", "end", "present", "split", "group", "source"]
    assert [[row[key] for key in ("id", "name", "start", "end", "present", "group")] for row in written] == [
        ["v00", "cat", "1.5", "4", "true", "'=north"],
        ["v00", "cat", "", "", "true", "'=north"],
        ["v01", "cat", "", "", "true", "s"],
        ["v02", "-", "", "", "true", "s"],
    ]
    assert {row["source"] for row in written} == {str(project.folder / "t.csv")}
    assert (answer.status, answer.json["annotations"], answer.json["videos"], answer.json["unlabelled"]) == (0, 4, 4, 1)
    assert not Path(project.workdir).exists()


@pytest.mark.parametrize("write", [table_of_arrays, wide_table, class_folders])
def test_labels_gives_each_video_the_split_that_a_run_does(project, write):
    project.set(data={"train": write(project.folder, LABELS), "num_classes": None})
    assert {row["id"]: (row["split"], [row["name"]]) for row in labels_of(project)[1]} == understood(project)


def test_labels_shows_the_ratings_and_the_events_inside_records(project):
    (video,) = FRAMES.videos("v", 1, rated=True)
    write_shard(project.folder / "a.tfrecord", [replace(video, fields={"goals": "2.5 Goal"})])
    project.set(data={"train": "a.tfrecord", "records": {"frame_rate": 2}})
    rows = [(row["name"], row["start"], row["present"]) for row in labels_of(project)[1]]
    ratings = [(str(each.label), f"{each.start / 2:g}", str(each.score == 1).lower()) for each in video.ratings]
    assert rows == [(str(label), "", "true") for label in video.labels] + ratings
    _, (event,) = labels_of(project, outputs={"goals": {"type": "spotting"}})
    assert (event["name"], event["start"], event["end"]) == ("Goal", "2.5", "2.5")


def test_labels_writes_the_good_rows_names_the_bad_and_overwrites_no_input(project):
    project.set(data={"train": table_of_arrays(project.folder, LABELS), "num_classes": None})
    (project.folder / "v05.npy").unlink()
    answer, written = labels_of(project)
    assert (answer.status, len(written), answer.json["problems"][0]["video_id"]) == (2, 59, "v05")
    refused = cli("labels", "--config", project.config_file(), "--output", project.folder / "t.csv")
    assert (refused.status, (project.folder / "t.csv").read_text()[:9]) == (2, "id,labels")
