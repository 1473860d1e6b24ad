"""Preprocess against only reading the same shards, in CPU time, and its memory as the data grows tenfold."""

import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import typer

from benchmarks.memory import peak_private_megabytes
from benchmarks.records import generate, snapshot_of


class Costs(NamedTuple):
    """The CPU seconds of three things done to the same shards, and the peak private megabytes of the last."""

    reading: float
    copying: float
    preprocessing: float
    peak: float


def measure(records: Path, warm_up: Path) -> Costs:
    """The costs of the shards in `records`. Those in `warm_up` are preprocessed first, and are not timed."""
    import tensorflow as tf

    from filmgate.components.preprocess.stage import preprocess

    def time_preprocess(shards: Path) -> float:
        with tempfile.TemporaryDirectory(dir=records.parent) as workdir:
            started = time.process_time()
            preprocess(snapshot_of(shards, Path(workdir)))
            return time.process_time() - started

    def time_reading() -> float:
        started = time.process_time()
        files = sorted(map(str, records.iterdir()))
        tf.data.TFRecordDataset(files).reduce(0, lambda count, _: count + 1)
        return time.process_time() - started

    def time_copying() -> float:
        """The store is a second copy of the data, so this much of preprocess's time is the kernel's."""
        with tempfile.TemporaryDirectory(dir=records.parent) as folder:
            started = time.process_time()
            shutil.copytree(records, folder, dirs_exist_ok=True)
            return time.process_time() - started

    time_preprocess(warm_up)  # imports and first calls are start-up
    reading = min(time_reading() for _ in range(3))
    copying = time_copying()
    with peak_private_megabytes() as peak:
        preprocessing = time_preprocess(records)
    return Costs(reading, copying, preprocessing, peak())


def main(folder: Path, shards: int = 32, videos: int = 250) -> None:
    """Measures a tenth of the shards, all of them, and all their videos in one shard, each in a fresh process.

    FOLDER keeps the generated records.
    """
    sizes = [(max(1, shards // 10), videos), (shards, videos), (1, shards * videos)]
    warm_up = generate(folder, shards=1, videos=100)
    for shard_count, shard_videos in sizes:
        records = generate(folder, shard_count, shard_videos)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            reading, copying, preprocessing, peak = pool.submit(measure, records, warm_up).result()
        print(
            f"{shard_count:3} shards of {shard_videos:5,} videos: reading {reading:5.2f} s, copying {copying:5.2f} s, "
            f"preprocess {preprocessing:5.2f} s ({preprocessing / reading:.1f}×), peak private memory {peak:,.0f} MB"
        )


if __name__ == "__main__":
    typer.run(main)
