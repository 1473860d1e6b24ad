"""Runs the pipeline's stages in this process, so that a benchmark can time them and use their results."""

import json
from pathlib import Path
from typing import Any

from filmgate.components.snapshot.stage import take_snapshot
from filmgate.components.train.stage import train
from filmgate.components.train.worker import Job, work
from filmgate.config import load_config
from filmgate.hardware.cluster import Cluster
from filmgate.runs.manifests import Dataset, Snapshot, Training


def snapshot_with(workdir: Path, **sections: object) -> Snapshot:
    """The snapshot of a config that has these sections, such as `data` and `model`."""
    return take_snapshot(load_config(json.dumps(sections)), str(workdir))


def train_here(snapshot: Snapshot, dataset: Dataset) -> Training:
    """The train stage, with this process as its only worker."""

    def launch(job_uri: str, workers: int) -> None:
        work(Job.read(job_uri), Cluster())

    return train(snapshot, dataset, launch)


def trained_model(snapshot: Snapshot, training: Training) -> Any:
    """The Keras model of the best epoch of a training's main phase."""
    from filmgate.models import load_model  # it imports Keras, whose back end the caller chooses first

    return load_model(snapshot.folder("training", training.fingerprint, training.main.weights))
