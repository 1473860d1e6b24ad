"""What a user waits for, as the CPU time of a whole command and of the processes that it starts."""

import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import typer
from tabulate import tabulate

from benchmarks.running import command
from filmgate.config import YT8M_CLASSES
from filmgate.metrics import video_metrics

TARGET_GAP = 0.69
app = typer.Typer(help=__doc__)


def _run(config: dict[str, Any], workdir: Path, *overrides: str) -> tuple[float, dict[str, Any]]:
    """The CPU seconds that `filmgate run` takes, and the JSON that it prints."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    process = subprocess.run(command(json.dumps(config), workdir, *overrides), capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, json.loads(process.stdout)


def _quiet_night(config: dict[str, Any], workdir: Path) -> float:
    seconds, result = _run(config, workdir)
    assert result["status"] == "unchanged"
    return seconds


def nights_of(train: Path, test: Path, settings: dict[str, Any], folder: Path) -> dict[str, float]:
    """A first run on all the shards but one, a run with that one too, and a night with nothing new."""
    shards = sorted(str(shard.resolve()) for shard in train.iterdir())
    fewer = {"data": {"train": shards[:-1], "test": str(test.resolve())}, **settings}
    every = {"data": {"train": shards, "test": str(test.resolve())}, **settings}
    first_seconds, first = _run(fewer, folder / "work")
    next_seconds, _ = _run(every, folder / "work")
    # With one step an epoch, all that is not a step is still done.
    other_seconds, _ = _run(fewer, folder / "no steps", "train.steps_per_epoch=1")
    return {
        "test GAP": first["metrics"]["gap"],
        "first run": first_seconds,
        "of which no step": other_seconds,
        "one more shard": next_seconds,
        "quiet night": _quiet_night(every, folder / "work"),
    }


@app.command()
def nights(train: Path, test: Path, epochs: int = 3, seeds: int = 3, neighbours: bool = True) -> None:
    """Whole runs on video-level records, gate and push included."""
    rows = []
    for seed in range(seeds):
        settings = {"model": {"neighbours": neighbours}, "train": {"epochs": epochs, "seed": seed}}
        with tempfile.TemporaryDirectory() as folder:
            rows.append({"seed": seed, **nights_of(train, test, settings, Path(folder))})
    print(tabulate(rows, "keys", "github", ("g", ".4f", ".1f", ".1f", ".1f", ".1f")))


def write_arrays(folder: Path, count: int) -> Path:
    """Writes a small array for each of so many videos, and the table that lists them, whose path it returns."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((10, 128), np.float32)
    lines = ["id,labels"]
    for number in range(count):
        label = number % len(centres)
        np.save(folder / f"v{number}.npy", centres[label] + 3 * rng.standard_normal((8, 128), np.float32))
        lines.append(f"v{number},class {label}")
    table = folder / "labels.csv"
    table.write_text("\n".join(lines))
    return table


@app.command()
def quiet(videos: int = 2000, runs: int = 3) -> None:
    """Nights with nothing new, on a table with an array for each video."""
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as workdir:
        table = write_arrays(Path(data), videos)
        config = {"data": {"train": str(table)}, "model": {"type": "logistic"}, "train": {"epochs": 1}}
        _run(config, Path(workdir))
        times = [_quiet_night(config, Path(workdir)) for _ in range(runs)]
    print(f"{videos:,} arrays: {min(times):.1f} to {max(times):.1f} CPU-seconds")


@app.command()
def starter(train: Path, test: Path, most_epochs: int = 150) -> None:
    """YouTube-8M's starter logistic model on tf.data, until it reaches the target. Scoring is not timed."""
    started = time.process_time()
    import keras
    import tensorflow as tf

    widths = {"mean_rgb": 1024, "mean_audio": 128}
    spec = {name: tf.io.FixedLenFeature([width], tf.float32) for name, width in widths.items()}
    spec["labels"] = tf.io.VarLenFeature(tf.int64)

    def parse(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        parsed = tf.io.parse_example(records, spec)
        features = tf.concat([parsed[name] for name in widths], axis=1)
        truth = tf.sparse.to_indicator(parsed["labels"], YT8M_CLASSES)
        return tf.nn.l2_normalize(features, axis=1), tf.cast(truth, tf.float32)

    def batches(folder: Path, size: int) -> tf.data.Dataset:
        files = sorted(map(str, folder.iterdir()))
        records = tf.data.TFRecordDataset(files).shuffle(5 * size)
        return records.batch(size).map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)

    def loss(truth: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(truth, logits), axis=1)

    model = keras.Sequential([keras.layers.Dense(YT8M_CLASSES, kernel_regularizer=keras.regularizers.L2(0.5e-8))])
    model.compile(keras.optimizers.Adam(0.01, clipnorm=1.0, epsilon=1e-8), loss)
    seconds = time.process_time() - started
    test_features, test_truth = next(iter(batches(test, 100_000)))
    for epoch in range(5, most_epochs + 1, 5):
        started = time.process_time()
        model.fit(batches(train, 1024), epochs=5, verbose=0)
        seconds += time.process_time() - started
        scores = tf.sigmoid(model(test_features))
        gap = video_metrics(scores.numpy(), test_truth.numpy())["gap"]
        print(f"Epoch {epoch}: test GAP {gap:.4f} after {seconds:.0f} CPU-seconds", flush=True)
        if gap >= TARGET_GAP:
            return


if __name__ == "__main__":
    app()
