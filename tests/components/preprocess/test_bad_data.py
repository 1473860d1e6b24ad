"""What `run` refuses, `check` refuses with the same words."""

import gzip
import json
from pathlib import Path

import pytest

from filmgate.base.errors import InputError
from tests.kit import cli, example, write_records

GOOD = {"mean_rgb": [1.0, 2.0, 3.0], "mean_audio": [4.0, 5.0]}


def good(prefix, count=40):
    return [example(f"{prefix}{i}", **GOOD) for i in range(count)]


@pytest.fixture
def folder(project):
    write_records(project.folder / "train" / "a.tfrecord", good("a", 160))
    return project.folder / "train"


def refusal(project):
    with pytest.raises(InputError) as stopped:
        project.preprocess()
    checked = cli("check", "--config", project.config_file(), "--json")
    assert (checked.status, checked.stderr) == (2, f"Error: {stopped.value}\n")
    assert checked.json["problems"]
    assert not Path(project.registry).exists()
    return str(stopped.value)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (example("odd", [10], **GOOD), "expected labels from 0 to 9, found 10"),
        (example("odd", [-1], **GOOD), "expected labels from 0 to 9, found -1"),
        (
            example("odd", mean_rgb=[1.0] * 4, mean_audio=[1.0] * 2),
            "found video-level records with mean_rgb (4 floats)",
        ),
        (example("odd", mean_rgb=[1.0] * 3), "expected video-level records with mean_rgb (3 floats), mean_audio"),
        (example("odd", mean_rgb=[float("nan")] * 3, mean_audio=[1.0] * 2), "expected finite values"),
    ],
    ids=["high-label", "negative-label", "width", "missing-feature", "nan"],
)
@pytest.mark.parametrize("place", [0, 7])
def test_one_bad_record(project, folder, record, expected, place):
    records = good("b")
    write_records(folder / "b.tfrecord", [*records[:place], record, *records[place:]])
    message = refusal(project)
    assert f"b.tfrecord, record {place + 1} (video 'odd')" in message
    assert expected in message


def test_one_pass_reports_every_bad_file(project, folder):
    whole = write_records(folder / "cut.tfrecord", good("b")).read_bytes()
    (folder / "cut.tfrecord").write_bytes(whole[:-9])
    (folder / "flipped.tfrecord").write_bytes(whole.replace(b"b11", b"b12"))
    (folder / "page.tfrecord").write_text("<html><body>403 Forbidden</body></html>")
    write_records(folder / "frames.tfrecord", [example(f"f{i}", lists={"rgb": [b"abc"]}) for i in range(5)])
    write_records(folder / "bare.tfrecord", [example(f"u{i}", None, **GOOD) for i in range(6)])
    message = refusal(project)
    for expected in [
        "Bad records in 5 files",
        "cut.tfrecord: truncated (1)",
        "cut.tfrecord, record 40: expected",
        "flipped.tfrecord, record 12: expected the record to match its checksum",
        "page.tfrecord: not a TFRecord file (1)",
        "frames.tfrecord: other features (5)",
        "expected video-level records with mean_rgb (3 floats), mean_audio (2 floats), as in the other files, "
        "found frame-level records with rgb (3 bytes)",
        "bare.tfrecord: no labels (6)",
    ]:
        assert expected in message


def test_a_pattern_that_matches_nothing(project):
    assert "data.train: No file matches" in refusal(project)


def test_only_empty_shards(project):
    write_records(project.folder / "train" / "a.tfrecord", [])
    assert "every file is empty" in refusal(project)


def test_an_empty_split(project, folder):
    assert "The train split is empty" in refusal(project.set(data={"test": "train"}))


def test_an_unreadable_rest_counts_by_its_bytes(project, folder):
    size = (folder / "a.tfrecord").stat().st_size
    (folder / "page.tfrecord").write_bytes(b"?" * (size // 4))
    assert "That is 20% of the data" in refusal(project.set(data={"max_bad_fraction": 0.19}))
    assert cli("check", "--config", project.config_file(data={"max_bad_fraction": 0.21})).status == 0


def test_what_is_put_up_with_is_counted_and_listed(project, folder):
    extra = [example("bare", None, **GOOD), example("a1", **GOOD), example("odd", [77], **GOOD), *good("b", 5)]
    plain = write_records(folder / "b.tfrecord", extra)
    plain.write_bytes(gzip.compress(plain.read_bytes()))
    write_records(folder / "empty.tfrecord", [])
    snapshot, dataset = project.preprocess(data={"max_bad_fraction": 0.01})
    assert sum(dataset.videos.values()) == 166
    assert dataset.notices[:4] == [
        f"1 empty shard: {folder}/empty.tfrecord",
        "1 bad record left out, 0.595% of the data",
        "1 duplicate of a video id left out",
        "1 video with no labels",
    ]
    listed = json.loads(Path(snapshot.folder("datasets", dataset.fingerprint, "bad_records.jsonl")).read_text())
    assert (listed["record"], listed["video_id"]) == (3, "odd")


def test_check_takes_unlabelled_files_and_a_folder(tmp_path):
    write_records(tmp_path / "my [1] data" / "a.tfrecord", [example(f"u{i}", None, **GOOD) for i in range(6)])
    (tmp_path / "my [1] data" / "download_plan.json").write_text("{}")
    answer = cli("check", tmp_path / "my [1] data", "--json")
    assert (answer.status, answer.json["videos"], answer.json["problems"]) == (0, 6, [])


def test_2017_records_need_their_own_class_count(project, real_data):
    files = real_data / "yt8m-2017"
    answer = cli("check", files, "--json")
    assert answer.status == 2
    assert {problem["kind"] for problem in answer.json["problems"]} == {"label out of range"}
    assert (
        cli("check", files, "--config", project.config_file(data={"num_classes": 4716}), "--json").json["videos"] == 368
    )


def test_the_segment_vocabulary_is_not_the_one_needed(project, folder, real_data):
    project.set(data={"vocabulary": str(real_data / "segment_vocabulary.csv"), "num_classes": None})
    assert "give the full vocabulary" in refusal(project)


@pytest.mark.parametrize("settings", [{"gate": {"metric": "segment_map"}}, {"model": {"type": "dbof"}}])
def test_check_refuses_settings_that_do_not_suit_the_data(project, folder, settings):
    assert cli("check", "--config", project.config_file()).status == 0
    assert cli("check", "--config", project.config_file(**settings)).status == 2


def test_the_two_releases_of_youtube_8m_do_not_mix(project):
    features = {"mean_rgb": [0.5] * 1024, "mean_audio": [0.5] * 128}
    for key, length in ("video_id", 11), ("id", 4):
        records = [example(f"{number:0{length}}", id_key=key, **features) for number in range(50)]
        write_records(project.folder / "train" / f"{key}.tfrecord", records)
    with pytest.raises(InputError, match=r"video_id.tfrecord is of YouTube-8M's 2017 release and .* of its 2018"):
        project.preprocess(data={"num_classes": 4716})
