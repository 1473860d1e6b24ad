"""One training, through the pipeline's own stages, so that a later run finds it done."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import TYPE_CHECKING, Self

from filmgate.base.fingerprints import fingerprint
from filmgate.components.extract.stage import extract
from filmgate.components.preprocess.stage import preprocess
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.components.train.launch import run_workers
from filmgate.components.train.stage import train
from filmgate.components.train.worker import Job, work
from filmgate.config import Config
from filmgate.experiments.runs import Run
from filmgate.hardware.cluster import Cluster
from filmgate.hardware.devices import training_devices
from filmgate.runs.journal import TRIAL, Journal
from filmgate.runs.manifests import Dataset, Snapshot, Training
from filmgate.runs.tracking import Tracked, track

if TYPE_CHECKING:
    from filmgate.components.train.loop import OnEpoch


@dataclass(frozen=True)
class Trial:
    snapshot: Snapshot
    dataset: Dataset
    in_process: bool
    """Whether this process trains. It then imports its engine once, however many trainings follow."""

    @classmethod
    def prepare(cls, config: Config, workdir: str, exports: bool = False) -> Self:
        """Packs the train and validate splits. A process that `exports` needs Keras to be on TensorFlow."""
        settings = config.train
        in_process = settings.workers == Cluster.from_environment().size == 1
        in_process &= settings.backend == "tensorflow" or not exports
        os.environ["KERAS_BACKEND"] = settings.backend if in_process else "tensorflow"
        if in_process and settings.backend == "tensorflow" and not settings.compute_threads:
            return cls(*_packed(config, workdir), in_process)
        # The analysis starts TensorFlow, which can then neither set its threads nor leave the GPUs to others.
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:
            return cls(*apart.submit(_packed, config, workdir).result(), in_process)

    def with_config(self, config: Config) -> Self:
        """The same data, under a config that differs only in how the model is made."""
        changes = {
            "config": config.model_copy(update={"webhook": None}),
            "devices": training_devices(config.train) if config.train.scaling == "more" else None,
            "key": fingerprint(self.snapshot.key, config.cache_key()),
        }
        return type(self)(self.snapshot.model_copy(update=changes), self.dataset, self.in_process)

    def train(self, on_epoch: "OnEpoch | None" = None) -> Run:
        """`on_epoch` is called only where this process trains, and not for a teacher."""
        snapshot = self.snapshot

        def launch(job_uri: str, workers: int) -> None:
            if not self.in_process:
                return run_workers(job_uri, workers)
            job = Job.read(job_uri)
            return work(job, Cluster(), None if snapshot.config.distill and not job.teaching else on_epoch)

        # From the journal, `clean` learns what is in use.
        journal = Journal(snapshot.workdir, TRIAL + snapshot.key)
        journal.keep("snapshot", snapshot.model_copy(update={"unchanged": False}))
        journal.keep("preprocess", self.dataset)
        journal.keep("train", training := train(snapshot, self.dataset, launch))
        run = Run.read(snapshot.workdir, training.fingerprint)
        self._track(training, run.scores().values)
        return run

    def _track(self, training: Training, metrics: dict[str, float]) -> None:
        if tracking := self.snapshot.config.tracking:
            validated = {f"validate/{name}": value for name, value in metrics.items()}
            track(tracking, Tracked(training.fingerprint, "validated", self.snapshot.config, training, validated))


def _packed(config: Config, workdir: str) -> tuple[Snapshot, Dataset]:
    snapshot = extract(take_snapshot(config, workdir, trial=True))
    return snapshot, preprocess(snapshot, needs=("train", "validate"))
