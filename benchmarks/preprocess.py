"""Preprocess against only reading the same shards, in CPU time, and its memory as the data grows tenfold."""

import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import typer

from benchmarks.memory import peak_private_megabytes
from benchmarks.records import generate, snapshot_of


def measure(records: Path, warm_up: Path) -> tuple[float, float, float, float]:
    """CPU seconds to read, to copy and to preprocess, and the peak private memory."""
    import tensorflow as tf

    from filmgate.components.preprocess.stage import preprocess

    def run(source: Path) -> float:
        with tempfile.TemporaryDirectory(dir=records.parent) as workdir:
            started = time.process_time()
            preprocess(snapshot_of(source, Path(workdir)))
            return time.process_time() - started

    def read() -> float:
        started = time.process_time()
        tf.data.TFRecordDataset(sorted(map(str, records.iterdir()))).reduce(0, lambda count, _: count + 1)
        return time.process_time() - started

    def copy() -> float:
        """The store is a second copy, so this much is the kernel's."""
        with tempfile.TemporaryDirectory(dir=records.parent) as folder:
            started = time.process_time()
            shutil.copytree(records, folder, dirs_exist_ok=True)
            return time.process_time() - started

    run(warm_up)  # imports and first calls are start-up
    reading = min(read() for _ in range(3))
    copying = copy()
    with peak_private_megabytes() as peak:
        preprocessing = run(records)
    return reading, copying, preprocessing, peak()


def main(folder: Path, shards: int = 32, videos: int = 250) -> None:
    """FOLDER keeps the generated records."""
    sizes = [(max(1, shards // 10), videos), (shards, videos), (1, shards * videos)]
    warm_up = generate(folder, 1, 100)
    for count, each in sizes:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            measured = fresh.submit(measure, generate(folder, count, each), warm_up)
        reading, copying, preprocessing, peak = measured.result()
        print(
            f"{count:3} shards of {each:5,} videos: reading {reading:5.2f} s, copying {copying:5.2f} s, "
            f"preprocess {preprocessing:5.2f} s ({preprocessing / reading:.1f}×), peak private memory {peak:,.0f} MB"
        )


if __name__ == "__main__":
    typer.run(main)
