"""One training process: `python -m filmgate.components.train.worker JOB`, alone or as `TF_CONFIG` says."""

import os
import sys
from typing import TYPE_CHECKING, Any, ClassVar

from filmgate import storage
from filmgate.components.train.distillation import Teaching
from filmgate.config import Architecture, TrainConfig
from filmgate.data import Fields
from filmgate.data.store import Parts
from filmgate.hardware.blas import one_blas_thread
from filmgate.hardware.cluster import Cluster
from filmgate.registry.migrations import upgrade_job
from filmgate.runs.manifests import Dataset
from filmgate.runs.step import reporting
from filmgate.storage.documents import Document, Upgrade

if TYPE_CHECKING:
    from filmgate.components.train.loop import OnEpoch

JOB = "job.json"


class Job(Document):
    """All that a worker needs to train a model. The train step stores it as `job.json`, and each worker reads it."""

    fingerprint: str
    folder: str
    """Where the checkpoints, the curves and the result go."""
    parts: Parts
    dataset_folder: str
    dataset: Dataset
    architecture: Architecture
    fields: Fields
    config: TrainConfig
    initial_weights: str | None = None
    """A `.keras` file to start from."""
    parent: str | None = None
    """The fingerprint of the stored model that `initial_weights` belongs to."""
    teaching: Teaching | None = None
    settings: dict[str, Any] | None = None
    """What the user's config said, for lists of trainings."""

    upgrade: ClassVar[Upgrade] = upgrade_job

    def path(self, *names: str) -> str:
        """The location of a file in the job's folder."""
        return storage.join(self.folder, *names)


@one_blas_thread()
def work(job: Job, cluster: Cluster, on_epoch: "OnEpoch | None" = None) -> None:
    """Trains a job in this process, as one worker of `cluster`. Keras is imported here, with the job's back end."""
    os.environ["KERAS_BACKEND"] = job.config.backend
    from filmgate.components.train.engines import start_engine
    from filmgate.components.train.trainer import Trainer

    Trainer(job, start_engine(job.config, cluster)).run(on_epoch)


def main(job_uri: str) -> None:
    """Reads a job and trains it. A failure ends the process with its exit status."""
    with reporting():
        job = Job.read(job_uri)
        if job.config.backend == "jax":
            # Keras and the profiler import TensorFlow wherever they find it, and it would claim the GPUs.
            sys.modules["tensorflow"] = None  # type: ignore[assignment]
        work(job, Cluster.from_environment())


if __name__ == "__main__":
    main(sys.argv[1])
