"""The trainer from store to optimizer step, beside its ceiling and a baseline in the Starter's manner."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from unittest import mock

import numpy as np
import typer
from tabulate import tabulate

from benchmarks.records import build_store, generate, snapshot_of
from filmgate.components.train.checkpoints import Checkpoints
from filmgate.components.train.stage import make_job
from filmgate.components.train.worker import Job
from filmgate.config.outputs import LABELS
from filmgate.data.layout import dequantize
from filmgate.hardware.cluster import Cluster

if TYPE_CHECKING:
    from filmgate.components.train.trainer import Trainer

MODELS: dict[str, dict[str, Any]] = {
    "dbof": {
        "type": "dbof",
        "normalize": "l2",
        "clusters": 2048,
        "hidden": 2048,
        "head": "moe",
        "experts": 5,
        "dropout": 0,
    },
    "nextvlad": {"type": "nextvlad", "clusters": 128, "hidden": 2048},
}


def trainer_for(job: Job, folder: str, **settings: Any) -> "Trainer":
    from filmgate.components.train.engines import start_engine
    from filmgate.components.train.trainer import Trainer

    job = job.model_copy(update={"folder": folder, "config": job.config.model_copy(update=settings)})
    return Trainer(job, start_engine(job.config, Cluster()))


def product(job: Job, **settings: Any) -> tuple[float, float]:
    """Videos a second and the share spent waiting, over the second epoch."""
    # A real epoch is hundreds of times longer than this one, so a checkpoint here would weigh far too much.
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Checkpoints, "save"):
        epoch = trainer_for(job, folder, **settings).fit().position.history[-1]
    return epoch.videos_per_second, epoch.waiting


def baseline(job: Job) -> float:
    """The same frames dequantized on the host, dense labels, a float32 model and plain `fit`."""
    import keras

    with tempfile.TemporaryDirectory() as folder:
        trainer = trainer_for(job, folder, precision="float32")
    model, plan = trainer.model, trainer.plan

    def batches() -> Iterator[tuple[dict[str, np.ndarray], dict[str, np.ndarray]]]:
        for batch in map(trainer.make_batch, range(sys.maxsize)):
            targets = np.zeros((plan.batch_size, model.classes + 1), np.float32)
            np.put_along_axis(targets, batch.pop("labels"), 1, axis=1)
            frames = dequantize(batch["frames"]) if batch["frames"].dtype == np.uint8 else batch["frames"]
            yield batch | {"frames": frames}, {LABELS: targets[:, :-1]}

    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    loss = {LABELS: lambda targets, logits: keras.ops.sum(keras.ops.softplus(logits) - targets * logits, axis=-1)}
    model.compile(keras.optimizers.Adam(2e-4), loss)
    model.fit(batches(), epochs=2, steps_per_epoch=plan.epoch_steps, shuffle=False, callbacks=[clock], verbose=0)
    return plan.epoch_steps * plan.batch_size / (ends[1] - ends[0])


Model = Literal["dbof", "nextvlad"]
Backend = Literal["tensorflow", "jax"]


def measure(
    folder: Path, model: Model, backend: Backend, batch_size: int, steps: int, shards: int, videos: int
) -> dict[str, Any]:
    """One row of the table. The rates are videos a second."""
    os.environ["KERAS_BACKEND"] = backend
    if backend == "jax":
        sys.modules["tensorflow"] = None  # type: ignore[assignment]
    train = {"backend": backend, "optimizer": "adam", "learning_rate": 2e-4, "batch_size": batch_size}
    train |= {"epochs": 2, "steps_per_epoch": steps, "validation_videos": 1}
    snapshot = snapshot_of(generate(folder, shards, videos), folder / "work", model=MODELS[model], train=train)
    job = make_job(snapshot, build_store(snapshot))

    (rate, waiting), (ceiling, _), plain = product(job), product(job, dummy_feed=True), baseline(job)
    rates = {"filmgate": rate, "ceiling": ceiling, "baseline": plain}
    ratios = {"of the ceiling": rate / ceiling, "of the baseline": rate / plain, "waiting": waiting}
    return {"model": model, "batch": batch_size, **rates, **ratios}


def main(
    folder: Path,
    model: Model = "dbof",
    backend: Backend = "jax",
    batch_size: int = 1024,
    steps: int = 1000,
    shards: int = 32,
    videos: int = 250,
) -> None:
    """FOLDER keeps the generated records and their store. Each figure is timed over STEPS steps."""
    print(tabulate([measure(folder, model, backend, batch_size, steps, shards, videos)], "keys", "github", ".2f"))


if __name__ == "__main__":
    typer.run(main)
