"""One training process: `python -m filmgate.components.train.worker JOB`, alone or as `TF_CONFIG` says."""

import os
import sys

from filmgate.components.train.job import Job
from filmgate.runtime.cluster import Cluster
from filmgate.runtime.step import reporting


def work(job: Job, cluster: Cluster) -> None:
    os.environ["KERAS_BACKEND"] = job.config.backend
    from filmgate.components.train.engines import start_engine
    from filmgate.components.train.trainer import Trainer

    Trainer(job, start_engine(job.config, cluster)).run()


def main(job_uri: str) -> None:
    with reporting():
        job = Job.read(job_uri)
        if job.config.backend == "jax":
            # Keras and the profiler import TensorFlow wherever they find it, and it would claim the GPUs.
            sys.modules["tensorflow"] = None  # type: ignore[assignment]
        work(job, Cluster.from_environment())


if __name__ == "__main__":
    main(sys.argv[1])
