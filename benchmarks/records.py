"""Full-size frame-level records, and a store of them that is built with neither Beam nor TensorFlow."""

import json
from pathlib import Path

from filmgate import storage
from filmgate.components.preprocess.pack import pack
from filmgate.components.preprocess.stage import index_shards
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.config import load_config
from filmgate.config.data import YT8M_CLASSES, RecordFormat
from filmgate.data.store.arrow import write_table
from filmgate.data.store.index import SEGMENTS, VIDEOS
from filmgate.registry.ledger import Ledger
from filmgate.runs.manifests import Dataset, Snapshot
from filmgate.sources.finding import find_shards
from filmgate.sources.reading import distinct_videos
from filmgate.sources.records.decode import Record
from filmgate.sources.synthetic import SyntheticVideos

# 230 frames a video on average, as in YouTube-8M.
FULL_SIZE = SyntheticVideos(classes=YT8M_CLASSES, shortest=160, longest=300)


def generate(folder: Path, shards: int, videos: int) -> Path:
    """The folder of so many shards of so many videos, which is made once."""
    records = folder / f"records-{shards}x{videos}"
    if not records.exists():
        with storage.staged(str(records)) as draft:
            FULL_SIZE.write(draft, "train", shards, videos)
    return records


def records_in(pattern: Path | str) -> list[Record]:
    """Each distinct record of some files, with its labels."""
    videos = distinct_videos(find_shards([str(pattern)]), RecordFormat())
    return [video for video in videos if isinstance(video, Record)]


def snapshot_of(records: Path, workdir: Path, **sections: object) -> Snapshot:
    return take_snapshot(load_config(json.dumps({"data": {"train": str(records)}, **sections})), str(workdir))


def build_store(snapshot: Snapshot) -> Dataset:
    """As preprocess does, but with neutral statistics in place of the analysis."""
    for shard in snapshot.sources:
        pack(shard, snapshot.workdir, snapshot.config.data.records)
    index, _, _ = index_shards(snapshot, Ledger(), needs=["train"])
    write_table(snapshot.folder("datasets", "benchmark", VIDEOS), index.videos)
    write_table(snapshot.folder("datasets", "benchmark", SEGMENTS), index.segments)
    return Dataset(
        fingerprint="benchmark",
        layout=FULL_SIZE.layout,
        parts=snapshot.part_names,
        videos=index.count(index.videos),
        frames=index.count(index.videos, index.videos["frames"].to_numpy()),
        segments=index.count(index.segments),
        class_counts=[1] * FULL_SIZE.classes,
        notices=[],
        problems=[],
        feature_means=[0] * FULL_SIZE.layout.width,
        feature_variances=[1] * FULL_SIZE.layout.width,
    )
