"""`filmgate forget` on video files, on records, and on what an earlier release stored."""

import shutil
from pathlib import Path

import pytest

from filmgate.config import SPLITS
from filmgate.runs.mentions import Mentions
from filmgate.sources.records.encode import write_shard
from tests.components.extract.projects import rows
from tests.kit import VIDEOS, cli


def forget(project, *arguments):
    return cli("forget", "--config", project.config_file(), "--workdir", project.workdir, "--json", *arguments)


def ids(project):
    snapshot, dataset = project.preprocess()
    reader = snapshot.reader(dataset)
    return {video for split in SPLITS for video in reader.ids(reader.videos(split))}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_clip_goes_under_every_name_and_stays_out_and_the_rest_is_not_encoded_again(copy, capsys):
    (table,) = Path(copy.registry).glob("reports/*/videos.csv")
    tested = rows(table)
    video = tested[0]["id"]
    shutil.copy(copy.folder / f"clips/{video}.mp4", copy.folder / "clips/red/again.mp4")
    before = contents(copy.folder)
    assert forget(copy, video, "--dry-run").json["videos"] == sorted([video, "red/again"])
    assert "give --yes" in forget(copy, video).json["error"]
    assert "No video of this project has the id 'red/typo'" in forget(copy, "red/typo", "--yes").json["error"]
    assert contents(copy.workdir) == {path: data for path, data in before.items() if path.is_relative_to(copy.workdir)}

    forgot = forget(copy, copy.folder / f"clips/{video}.mp4", "--yes").json
    assert (forgot["models"], forgot["champion"]) == ([], None), "no model has seen a test video"
    assert len(list(Path(copy.workdir).glob("features/*/*"))) == 59
    assert rows(table) == tested[1:]
    assert not any(Mentions([video]).are_in(data) for data in contents(copy.workdir).values())
    assert (copy.folder / f"clips/{video}.mp4").exists()

    (copy.folder / f"clips/{video}.mp4").rename(copy.folder / "clips/green/renamed.mp4")
    assert len(ids(copy)) == 59
    assert "encoding 0 of 59" in capsys.readouterr().err
    assert forget(copy, video, "--yes").status == 0


def test_a_record_goes_from_its_part_though_its_file_keeps_it(project, monkeypatch):
    monkeypatch.setattr("filmgate.components.preprocess.stage._analyse_features", lambda *arguments: ([], []))
    for name in ("a", "b"):
        write_shard(project.folder / f"{name}.tfrecord", VIDEOS.videos(name, 30))
    before = ids(project.set(data={"train": "*.tfrecord"}))
    assert sum("/parts/" in uri for uri in forget(project, "a-1", "--yes").json["removed"]) == 1
    assert ids(project) == before - {"a-1"}
    assert not any(b"a-1a-" in data for data in contents(project.workdir).values())


def test_only_a_whole_id_is_a_mention_and_an_old_page_loses_its_pictures():
    mentions = Mentions(["17", "a&b"])
    page = b'<img src="data:image/jpeg;base64,QUJD"><path d="M 17 2"/><p>17, a&amp;b, 0.17, clip-17, 170</p>'
    cleaned = b'<img src="data:,"><path d="M 17 2"/><p>[forgotten], [forgotten], 0.17, clip-17, 170</p>'
    assert mentions.taken_out_of("r.html", page) == cleaned
    assert (
        mentions.taken_out_of("o.json", b'{"n": 17, "why": "17 is bad"}') == b'{"n": 17, "why": "[forgotten] is bad"}'
    )
