"""A cold epoch of DBoF's feed, with its validation: whole parts against stripes."""

import os
import re
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import typer
from tabulate import tabulate

from benchmarks.records import build_store, generate, snapshot_of
from filmgate import storage
from filmgate.components.preprocess import pack
from filmgate.config import Architecture, Sampling
from filmgate.data import Feature, Layout
from filmgate.data.feed import Feed, Sampler, prefetched
from filmgate.data.store import FRAMES, Parts, Store, Videos
from filmgate.sources.synthetic import SyntheticVideos

app = typer.Typer(help=__doc__)


def epoch(parts: Parts, index: str, sampling: Sampling) -> float:
    """Its time. No model runs, as beside a GPU that is faster than the storage."""
    store, train, started = Store(parts), Videos.read(index, "train"), time.perf_counter()
    sampler = Sampler.of(Architecture(type="dbof", frames=30, sampling=sampling), train)
    for _ in prefetched(Feed(store, train, sampler, 128, stride=sampler.stride).batch, range(len(train) // 128), 2):
        pass
    for batch in store.batches(Videos.read(index, "validate")):
        store.whole(batch)
    return time.perf_counter() - started


def bytes_from_disk() -> int:
    return int(re.findall(r"\bread_bytes: (\d+)", Path("/proc/self/io").read_text())[0])


@contextmanager
def capped(bytes_a_second: float) -> Iterator[list[int]]:
    """Makes all downloads share one link. Yields their sizes."""
    sizes, link, read = list[int](), threading.Lock(), storage.read_bytes

    def slowly(uri: str, span: range | None = None) -> bytes:
        sizes.append(len(data := read(uri, span)))
        with link:
            time.sleep(len(data) / bytes_a_second)
        return data

    with mock.patch.object(storage, "read_bytes", slowly):
        yield sizes


@app.command()
def reads(folder: Path, shards: int = 8, videos: int = 250, megabytes_a_second: float = 50) -> None:
    """FOLDER keeps the generated records and both stores. The bucket is an emulator on loopback."""
    from gcp_storage_emulator.server import create_server

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    os.environ.update(STORAGE_EMULATOR_HOST=f"http://127.0.0.1:{port}", NO_GCE_CHECK="true")
    unstriped = {"STRIPED_FRAMES": np.inf, "HASH_EDGES": pack.HASH_EDGES[:1]}
    cases: list[tuple[Sampling, dict]] = [("random", unstriped), ("stride", {"STRIPED_FRAMES": pack.STRIPED_FRAMES})]
    rows = []
    with create_server("127.0.0.1", port, in_memory=True, default_bucket="films"):
        for sampling, settings in cases:
            snapshot = snapshot_of(generate(folder, shards, videos), folder / sampling)
            with mock.patch.multiple(pack, **settings):
                dataset = build_store(snapshot)
            parts, index = snapshot.parts(dataset.parts, dataset.layout), snapshot.folder("datasets", "benchmark")
            paths = [Path(parts.root, name, FRAMES) for name in parts.names]
            size = sum(path.stat().st_size for path in paths)
            for path in paths:
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            before = bytes_from_disk()
            local = epoch(parts, index, sampling), (bytes_from_disk() - before) / size
            storage.copy(parts.root, root := f"gs://films/{sampling}")
            with capped(megabytes_a_second * 1e6) as sizes:
                times = [epoch(replace(parts, root=root), index, sampling) for _ in range(3)]
            rows.append([sampling, *local, f"{min(times):.1f} to {max(times):.1f}", sum(sizes) / 3 / size])
    print(tabulate(rows, ["sampling", "disk, s", "share read", "bucket, s", "share read"], "github", floatfmt=".3f"))


@app.command()
def quality(seeds: int = 3) -> None:
    """Validation GAP on long videos in which each class is present for one stretch, so that few frames lose."""
    from filmgate.components.preprocess.stage import preprocess
    from filmgate.components.train.stage import train
    from filmgate.components.train.worker import Job, work
    from filmgate.hardware.cluster import Cluster

    layout, rows = Layout("frame", (Feature("rgb", 64, True),)), []
    with tempfile.TemporaryDirectory() as name:
        SyntheticVideos(20, layout, 160, 300, strength=1).write(Path(name, "data"), "videos", 4, 1000)
        for sampling, frames in ("random", 30), ("stride", 30), ("random", 3):
            model, scores = {"type": "dbof", "clusters": 64, "hidden": 64, "frames": frames, "sampling": sampling}, []
            for seed in range(seeds):
                data, settings = {"train": f"{name}/data", "num_classes": 20, "validate_fraction": 0.25}, {"seed": seed}
                snapshot = snapshot_of(Path(name), Path(name, "work"), data=data, model=model, train=settings)
                phase = train(snapshot, preprocess(snapshot), lambda job, _: work(Job.read(job), Cluster())).main
                scores.append(phase.history[phase.best_epoch - 1].validation["gap"])
            rows.append([sampling, frames, *scores])
    print(tabulate(rows, ["sampling", "frames", *(f"seed {each}" for each in range(seeds))], "github", floatfmt=".4f"))


if __name__ == "__main__":
    app()
