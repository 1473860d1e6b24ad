"""The default training on a CPU, beside a plain float32 Keras loop of the same model."""

import os

import typer
from tabulate import tabulate

from benchmarks.running import recipe
from benchmarks.training import baseline_rate, timed_epoch
from filmgate.components.train.stage import make_job
from filmgate.config import load_config
from filmgate.experiments.trial import Trial
from filmgate.hardware.imports import prefer_onednn


def main(train: str, vocabulary: str, workdir: str, steps: int = 150, rounds: int = 3) -> None:
    """Videos a second over STEPS steps. The `float32` column is what a CPU without bfloat16 gets."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    prefer_onednn()
    data = [f"data.train={train}", f"data.vocabulary={vocabulary}"]
    short_training = ["train.epochs=2", f"train.steps_per_epoch={steps}", "train.validation_videos=1"]
    trial = Trial.prepare(load_config(recipe("video-level"), [*data, *short_training]), workdir)
    job = make_job(trial.snapshot, trial.dataset)
    rows = []
    for _ in range(rounds):
        plain = baseline_rate(job)
        default = timed_epoch(job).videos_per_second
        float32 = timed_epoch(job, precision="float32").videos_per_second
        rows.append([round(plain), round(default), round(float32), default / plain, float32 / plain])
    print(tabulate(rows, ["plain loop", "default", "float32", "default / plain", "float32 / plain"], "github", ".2f"))


if __name__ == "__main__":
    typer.run(main)
