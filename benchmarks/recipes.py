"""A recipe's scores on the test split, over some seeds. For an ensemble, those of its first member too."""

import os
import time
from typing import Annotated

import numpy as np
import typer
from tabulate import tabulate

from benchmarks.running import recipe
from filmgate.components.preprocess.stage import preprocess
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.components.train.stage import train
from filmgate.components.train.worker import Job, work
from filmgate.config import load_config
from filmgate.hardware.cluster import Cluster
from filmgate.tasks.labels.judging import LabelEvaluator


def main(
    name: str, workdir: str, overrides: Annotated[list[str] | None, typer.Option("--set")] = None, seeds: int = 3
) -> None:
    """NAME is a file of recipes/, less its ending. Trainings that WORKDIR already has are not repeated."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    from filmgate.models import load_model
    from filmgate.tasks.scorer import KerasScorer

    rows = []
    for seed in range(seeds):
        snapshot = take_snapshot(load_config(recipe(name), [*(overrides or ()), f"train.seed={seed}"]), workdir)
        dataset, started = preprocess(snapshot), time.process_time()
        training = train(snapshot, dataset, lambda uri, _: work(Job.read(uri), Cluster()))
        seconds, reader = time.process_time() - started, snapshot.reader(dataset)
        model = load_model(snapshot.folder("training", training.fingerprint, training.main.weights))
        test = reader.videos("test")
        scorers = [KerasScorer(each) for each in dict.fromkeys([model, model.networks()[0]])]
        found = [each.metrics() for each in LabelEvaluator(reader, test, all_videos=len(test)).evaluate(scorers)]
        rows.append([seconds, *(each[metric] for each in found for metric in ("gap", "map_all"))])
    labelled = [*enumerate(rows), ("mean", np.mean(rows, axis=0)), ("range", np.ptp(rows, axis=0))]
    headers = ["seed", "CPU-seconds of training", "GAP", "map_all", "one member's GAP", "its map_all"]
    print(tabulate([[label, *row] for label, row in labelled], headers, "github", floatfmt=".4f"))


if __name__ == "__main__":
    typer.run(main)
