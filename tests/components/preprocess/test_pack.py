"""Frames that are read again from a plain file of records, and those that wait in a temporary one."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks.records import snapshot_of
from filmgate import storage
from filmgate.base.errors import Replaced
from filmgate.components.preprocess import pack, spool
from filmgate.data.store import FRAMES, MEANS
from filmgate.sources.finding import find_shards
from filmgate.sources.records.tfrecord import frame
from filmgate.storage.integrity import CHECKSUMS, read_checksums
from tests.kit import example


def strings(seed, frames, width):
    return [row.tobytes() for row in np.random.default_rng(seed).integers(256, size=(frames, width), dtype=np.uint8)]


def floats(seed, frames, width):
    return np.random.default_rng(seed).normal(size=(frames, width)).tolist()


LISTS = {
    "bytes": lambda n: {"audio": strings(n, 40 + n, 3), "rgb": strings(n, 40 + n, 200)},
    "one frame more": lambda n: {"audio": strings(n, 3, 3), "rgb": strings(n, 4, 5)},
    "twins": lambda n: {"left": strings(n, 40, 5), "right": strings(n, 40, 5)},
    "alike at first": lambda n: {name: [bytes(99), *strings([n, ord(name)], 2, 99)] for name in "ab"},
    "floats": lambda n: {"audio": floats(n, 40, 2), "rgb": floats(n, 40, 5)},
    "floats beside bytes": lambda n: {"audio": floats(n, 40, 2), "rgb": strings(n, 40, 5)},
}


def write_records(folder, kind, encode=bytes):
    folder.mkdir()
    path = folder / "videos.tfrecord"
    path.write_bytes(encode(b"".join(frame(example(f"v{n}", lists=LISTS[kind](n))) for n in range(9))))
    return path


def packed(records):
    snapshot = snapshot_of(records, records.parent / "work")
    pack.pack(snapshot.sources[0], snapshot.workdir, snapshot.config.data.records)
    return Path(snapshot.folder("parts", snapshot.sources[0].part))


@pytest.mark.parametrize("kind", LISTS)
def test_a_plain_file_and_a_zipped_one_give_the_same_part(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(pack, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(spool, "BUFFER_BYTES", 100)
    plain = packed(write_records(tmp_path / "plain", kind))
    zipped = packed(write_records(tmp_path / "zipped", kind, gzip.compress))
    for name in (FRAMES, MEANS):
        assert (plain / name).read_bytes() == (zipped / name).read_bytes()
    actual = storage.checksums(str(plain))
    del actual[CHECKSUMS]
    assert read_checksums(str(plain)) == actual


def test_a_plain_files_videos_say_where_their_frames_lie(tmp_path):
    path = write_records(tmp_path / "plain", "bytes")
    (shard,) = find_shards([str(path)])
    _, video = list(shard.read(snapshot_of(path, tmp_path / "work").config.data.records))[2]
    rgb, audio = video.extent.strips
    assert (rgb.stride, rgb.width, audio.stride, audio.width) == (209, 200, 9, 3)
    assert path.read_bytes()[video.extent.position + rgb.offset + 41 * 209 :][:200] == strings(2, 42, 200)[41]


def damage_unseen(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(20_000)
        file.write(bytes(50))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "cut short": lambda path: os.truncate(path, 100),
    "grown": lambda path: os.truncate(path, 100_000),
    "damaged, with its size and time kept": damage_unseen,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_changes_between_its_two_readings_leaves_no_frames(tmp_path, monkeypatch, change):
    path = write_records(tmp_path / "plain", "bytes")
    monkeypatch.setattr(pack, "write_table", lambda uri, facts: CHANGES[change](path))
    with pytest.raises(Replaced, match="has changed since this run listed it"):
        packed(path)
    assert storage.walk(str(tmp_path / "plain" / "work" / "parts")) == []
