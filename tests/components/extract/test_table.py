"""The table that `filmgate extract` writes, and what a second extraction does to it."""

import pytest

from filmgate.data.annotations import Annotation
from filmgate.sources.finding import find_shards
from tests.components.extract.projects import clip, rows
from tests.kit import cli

pytestmark = pytest.mark.slow


@pytest.fixture
def extract(tmp_path, encoder):
    def extract(source="clips"):
        options = ["--input", tmp_path / source, "--output", tmp_path / "out", "--set", f"extract.encoder={encoder}"]
        return cli("extract", *options, "--json")

    for seed, name in enumerate(["red/a", "red/b", "green/c"]):
        clip(tmp_path / f"clips/{name}.mp4", name.partition("/")[0], seed)
    return extract


def labels(table, delimiter=","):
    return [(row["id"], row["labels"]) for row in rows(table, delimiter)]


def test_an_edited_table_keeps_its_edits_and_gains_the_new_clips(extract, tmp_path):
    extract()
    table = tmp_path / "out/videos.csv"
    kept = [row for row in rows(table) if row["id"] != "red/b"]
    lines = [f"checked;{'blue' if row['id'] == 'red/a' else row['labels']};{row['file']};{row['id']}" for row in kept]
    edited = "\n".join(["Note;Labels;File;ID", *lines]).encode()
    table.write_bytes(edited)
    assert extract().json["videos"] == 2
    assert table.read_bytes() == edited

    clip(tmp_path / "clips/green/d.mp4", "green", 9)
    assert [extract().json[key] for key in ("videos", "encoded")] == [3, 0]
    assert table.read_bytes().startswith(edited)
    listed = [(row["ID"], row["Labels"]) for row in rows(table, ";")]
    assert listed == [("green/c", "green"), ("red/a", "blue"), ("green/d", "green")]


def test_an_unedited_table_follows_its_folder_and_keeps_it_when_another_is_extracted(extract, tmp_path):
    extract()
    (tmp_path / "clips/red/b.mp4").rename(tmp_path / "clips/green/b.mp4")
    assert extract().json["encoded"] == 0
    first = [("green/b", "green"), ("green/c", "green"), ("red/a", "red")]
    assert labels(tmp_path / "out/videos.csv") == first

    clip(tmp_path / "more/red/e.mp4", "red", 9)
    extract("more")
    assert labels(tmp_path / "out/videos.csv") == [*first, ("red/e", "red")]


@pytest.mark.parametrize(
    "text",
    [
        "file,label,start,end\nclips/red/a.mp4,indoors,,\nclips/red/a.mp4,jump,0.5,1.5\nclips/red/b.mp4,outdoors,,",
        "file,labels\nclips/red/a.mp4,indoors; jump 0.5 1.5\nclips/red/b.mp4,outdoors",
    ],
)
def test_a_whole_video_label_stays_beside_a_timed_one(extract, tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    assert extract("labels.csv").json["videos"] == 2
    (shard,) = find_shards([str(tmp_path / "out")])
    read = [entry.annotations for entry in shard.entries()]
    assert read == [[Annotation("indoors"), Annotation("jump", 0.5, 1.5)], [Annotation("outdoors")]]


def test_none_of_the_classes_and_not_labelled_stay_apart(extract, tmp_path):
    (tmp_path / "labels.csv").write_text("file,label\nclips/red/a.mp4,-\nclips/red/b.mp4,")
    extract("labels.csv")
    assert [label for _, label in labels(tmp_path / "out/videos.csv")] == ["-", ""]


def test_a_bad_time_is_named(extract, tmp_path):
    (tmp_path / "labels.csv").write_text("file,label,start,end\nclips/red/a.mp4,jump,soon,2")
    answer = extract("labels.csv")
    assert answer.status == 2
    assert "start: expected seconds, such as 80.5 or 1:20.5, found 'soon'" in answer.json["error"]


def test_a_second_extraction_goes_on_without_one_bad_clip(extract, tmp_path):
    extract()
    (tmp_path / "clips/red/empty.mp4").touch()
    answer = extract()
    assert answer.status == 0
    assert [problem["video_id"] for problem in answer.json["problems"]] == ["red/empty"]


def test_damaged_features_are_all_named_and_the_next_extraction_mends_them(extract, tmp_path):
    extract()
    for path in sorted(tmp_path.glob("out/features/*/*.npz"))[:2]:
        path.write_bytes(path.read_bytes()[:-40])
    problems = cli("check", tmp_path / "out", "--json").json["problems"]
    assert [problem["kind"] for problem in problems] == ["damaged features"] * 2
    assert extract().json["encoded"] == 2
    assert cli("check", tmp_path / "out").status == 0
