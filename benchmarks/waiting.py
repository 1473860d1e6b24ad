"""What a user waits for on real video-level records, from the start of a command to its end."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import typer

from filmgate.config import YT8M_CLASSES
from filmgate.metrics import video_metrics

TARGET_GAP = 0.69
PROGRAM = Path(sys.executable).with_name("filmgate")
app = typer.Typer(help=__doc__)


def _run(folder: str, train: Path, test: Path, /, **sections: object) -> tuple[float, dict[str, Any]]:
    """The seconds that `filmgate run` takes, and the JSON that it prints."""
    config = Path(folder, "config.json")
    data = {"train": str(train.resolve()), "test": str(test.resolve())}
    config.write_text(json.dumps({"data": data, **sections}))
    command = [str(PROGRAM), "run", "--config", str(config), "--workdir", folder, "--json"]
    started = time.perf_counter()
    process = subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - started, json.loads(process.stdout)


@app.command()
def target(train: Path, test: Path, epochs: int = 3, seeds: int = 3) -> None:
    """A whole `run`, gate and push included, that is just long enough to reach the target."""
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            seconds, result = _run(folder, train, test, train={"epochs": epochs, "seed": seed})
        print(f"Seed {seed}: test GAP {result['metrics']['gap']:.4f} after {seconds:.0f} s")


@app.command()
def starter(train: Path, test: Path, most_epochs: int = 150) -> None:
    """YouTube-8M's starter logistic model on tf.data, until it reaches the target. Scoring is not timed."""
    started = time.perf_counter()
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
    seconds = time.perf_counter() - started
    test_features, test_truth = next(iter(batches(test, 100_000)))
    for epoch in range(5, most_epochs + 1, 5):
        started = time.perf_counter()
        model.fit(batches(train, 1024), epochs=5, verbose=0)
        seconds += time.perf_counter() - started
        scores = tf.sigmoid(model(test_features))
        gap = video_metrics(scores.numpy(), test_truth.numpy())["gap"]
        print(f"Epoch {epoch}: test GAP {gap:.4f} after {seconds:.0f} s", flush=True)
        if gap >= TARGET_GAP:
            return


if __name__ == "__main__":
    app()
