"""One training process: `python -m components.train.worker JOB`, alone or as `TF_CONFIG` says."""

import os
import sys

from components.train.cluster import Cluster
from components.train.job import Job
from filmgate.step import reporting


def work(job: Job, cluster: Cluster) -> None:
    os.environ["KERAS_BACKEND"] = job.config.backend
    from components.train.engines import start_engine
    from components.train.trainer import Trainer

    Trainer(job, start_engine(job.config, cluster)).run()


if __name__ == "__main__":
    with reporting():
        work(Job.read(sys.argv[1]), Cluster.from_environment())
