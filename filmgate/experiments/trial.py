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
from filmgate.experiments.runs import FinishedTraining
from filmgate.hardware.cluster import Cluster
from filmgate.hardware.devices import training_devices
from filmgate.runs.journal import TRIAL, Journal
from filmgate.runs.manifests import Dataset, Snapshot, Training
from filmgate.runs.tracking import Tracked, track

if TYPE_CHECKING:
    from filmgate.components.train.loop import OnEpoch


@dataclass(frozen=True)
class Trial:
    """A config with its data packed, ready to train."""

    snapshot: Snapshot
    dataset: Dataset
    in_process: bool
    """Whether this process trains. It then imports its engine once, however many trainings follow."""

    @classmethod
    def prepare(cls, config: Config, workdir: str, exports: bool = False) -> Self:
        """Packs the train and validate splits.

        `exports` says that this process will export the model, for which Keras must be on TensorFlow.
        """
        settings = config.train
        cluster = Cluster.from_environment()
        is_alone = settings.workers == 1 and cluster.size == 1
        in_process = is_alone and (settings.backend == "tensorflow" or not exports)
        os.environ["KERAS_BACKEND"] = settings.backend if in_process else "tensorflow"
        if in_process and settings.backend == "tensorflow" and not settings.compute_threads:
            snapshot, dataset = _packed(config, workdir)
            return cls(snapshot, dataset, in_process)
        # The analysis starts TensorFlow, which can then neither set its threads nor leave the GPUs to others.
        with ProcessPoolExecutor(1, get_context("spawn")) as other_process:
            snapshot, dataset = other_process.submit(_packed, config, workdir).result()
        return cls(snapshot, dataset, in_process)

    def with_config(self, config: Config) -> Self:
        """The same data, under a config that differs only in how the model is made."""
        changes = {
            "config": config.model_copy(update={"webhook": None}),
            "devices": training_devices(config.train) if config.train.scaling == "more" else None,
            "key": fingerprint(self.snapshot.key, config.cache_key()),
        }
        return type(self)(self.snapshot.model_copy(update=changes), self.dataset, self.in_process)

    def train(self, on_epoch: "OnEpoch | None" = None) -> FinishedTraining:
        """Trains the model, unless that is done, and scores it on the validate split.

        `on_epoch` is called only where this process trains, and not for a teacher.
        """
        snapshot = self.snapshot

        def launch(job_uri: str, workers: int) -> None:
            if not self.in_process:
                run_workers(job_uri, workers)
                return
            job = Job.read(job_uri)
            trains_the_teacher = snapshot.config.distill and not job.teaching
            work(job, Cluster(), None if trains_the_teacher else on_epoch)

        # From the journal, `clean` learns what is in use.
        journal = Journal(snapshot.workdir, TRIAL + snapshot.key)
        journal.keep("snapshot", snapshot.model_copy(update={"unchanged": False}))
        journal.keep("preprocess", self.dataset)
        training = train(snapshot, self.dataset, launch)
        journal.keep("train", training)
        run = FinishedTraining.read(snapshot.workdir, training.fingerprint)
        self._track(training, run.scores().values)
        return run

    def _track(self, training: Training, metrics: dict[str, float]) -> None:
        tracking = self.snapshot.config.tracking
        if tracking:
            validated = {f"validate/{name}": value for name, value in metrics.items()}
            track(tracking, Tracked(training.fingerprint, "validated", self.snapshot.config, training, validated))


def _packed(config: Config, workdir: str) -> tuple[Snapshot, Dataset]:
    snapshot = extract(take_snapshot(config, workdir, trial=True))
    return snapshot, preprocess(snapshot, needs=("train", "validate"))
