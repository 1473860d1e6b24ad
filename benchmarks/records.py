"""Full-size frame-level records, and a store of them that is built with neither Beam nor TensorFlow."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.stages import snapshot_with
from filmgate import storage
from filmgate.components.preprocess.pack import pack
from filmgate.components.preprocess.stage import index_shards
from filmgate.config.data import YT8M_CLASSES, RecordFormat
from filmgate.data.store import FRAMES, NAMES, SEGMENTS, VIDEOS, Parts, write_table
from filmgate.hardware.devices import usable_cores
from filmgate.registry.ledger import Ledger
from filmgate.runs.manifests import Dataset, Snapshot
from filmgate.sources.finding import find_shards
from filmgate.sources.reading import distinct_videos
from filmgate.sources.records.decode import Record
from filmgate.sources.records.encode import write_shard
from filmgate.sources.synthetic import SyntheticVideos

# 230 frames a video on average, as in YouTube-8M.
FULL_SIZE = SyntheticVideos(classes=YT8M_CLASSES, shortest=160, longest=300)
DATASET_NAME = "benchmark"


def generate(folder: Path, shards: int, videos: int) -> Path:
    """Returns a subfolder that has `shards` files of `videos` records each. It is written only if it is not there."""
    records = folder / f"records-{shards}x{videos}"
    if not records.exists():
        with storage.staged(str(records)) as draft, ThreadPoolExecutor(usable_cores()) as pool:
            draft.mkdir()
            names = [f"train{number:04}" for number in range(shards)]
            paths = [draft / f"{name}.tfrecord" for name in names]
            list(pool.map(write_shard, paths, [FULL_SIZE.videos(name, videos) for name in names]))
    return records


def records_in(pattern: Path | str) -> list[Record]:
    """Each distinct record of a file, a folder or a pattern, with its labels."""
    videos = distinct_videos(find_shards([str(pattern)]), RecordFormat())
    return [video for video in videos if isinstance(video, Record)]


def snapshot_of(records: Path, workdir: Path, **sections: object) -> Snapshot:
    """The snapshot of a config that trains on the folder `records`, and has these other sections."""
    return snapshot_with(workdir, data={"train": str(records)}, **sections)


def build_store(snapshot: Snapshot) -> Dataset:
    """Packs and indexes `FULL_SIZE` records as preprocess does, with neutral statistics in place of the analysis."""
    for shard in snapshot.sources:
        pack(shard, snapshot.workdir, snapshot.config.data.records)
    index, _, _ = index_shards(snapshot, Ledger(), needs=["train"])
    write_table(snapshot.folder("datasets", DATASET_NAME, VIDEOS), index.videos)
    write_table(snapshot.folder("datasets", DATASET_NAME, SEGMENTS), index.segments)
    write_table(snapshot.folder("datasets", DATASET_NAME, NAMES), index.names)
    return Dataset(
        fingerprint=DATASET_NAME,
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


def frame_files(parts: Parts) -> list[Path]:
    """The file of frames of each part, on the local disk."""
    return [Path(parts.root, name, FRAMES) for name in parts.names]


def evict(parts: Parts) -> None:
    """Drops the parts' frames from the kernel's page cache, so that they are next read from the disk."""
    for path in frame_files(parts):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
