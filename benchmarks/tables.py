"""Time and peak memory of `check` and of packing, as a table grows tenfold."""

import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import typer
from tabulate import tabulate

from benchmarks.memory import peak_private_megabytes
from filmgate.cli.check import checked
from filmgate.components.preprocess.pack import pack
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.config import load_config

WIDTH = 128


def write(kind: str, count: int, folder: Path) -> Path:
    values = np.random.default_rng(0).standard_normal((count, WIDTH), np.float32)
    columns = {"id": [f"v{n}" for n in range(count)], "labels": [f"class {n % 50}" for n in range(count)]}
    if kind == "Parquet":
        lists = pa.FixedSizeListArray.from_arrays(values.ravel(), WIDTH)
        pq.write_table(pa.table({**columns, "embedding": lists}), folder / "videos.parquet")
        return folder / "videos.parquet"
    if kind == "HDF5":
        columns["file"] = [f"all.h5:{name}" for name in columns["id"]]
        with h5py.File(folder / "all.h5", "w") as file:
            file.update(zip(columns["id"], values, strict=True))
    else:
        np.save(folder / "videos.npy", values)
    pyarrow.csv.write_csv(pa.table(columns), folder / "videos.csv")
    return folder / "videos.csv"


def measure(step: str, table: Path) -> str:
    config, workdir = load_config(json.dumps({"data": {"train": str(table)}})), str(table.parent / "work")
    with peak_private_megabytes() as peak:
        started = time.process_time()
        if step == "check":
            assert not checked(config, (), workdir).refusal
        else:
            snapshot = take_snapshot(config, workdir)
            for shard in snapshot.sources:
                pack(shard, workdir, config.data.records)
        return f"{time.process_time() - started:.1f} s, {peak():.0f} MB"


def main(smaller: int = 20_000) -> None:
    rows = []
    for kind in ("HDF5", "Parquet", "N × D array"):
        for count in (smaller, 10 * smaller):
            with (
                tempfile.TemporaryDirectory() as folder,
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh,
            ):
                table = write(kind, count, Path(folder))
                rows.append([kind, f"{count:,}", *fresh.map(measure, ["check", "pack"], [table] * 2)])
    print(tabulate(rows, ["features", "videos", "check", "snapshot and packing"], "github", disable_numparse=True))


if __name__ == "__main__":
    typer.run(main)
