"""Runs one mode, in this process."""

import os
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context

from filmgate.base.errors import InputError
from filmgate.components.train.stage import make_job
from filmgate.components.train.worker import Job
from filmgate.config import Config
from filmgate.config.garden.experiment import Experiment, Mode
from filmgate.garden.data import training_data, validation_data
from filmgate.garden.model_dir import ModelDir, find_checkpoint
from filmgate.garden.results import Output
from filmgate.hardware.cluster import Cluster


def run_mode(mode: Mode, experiment: Experiment, home: ModelDir, workdir: str, output: Output) -> None:
    # What can be refused at once is refused before any data is packed.
    found = home.latest() if mode == Mode.EVAL else max(home.steps(), default=0)
    resumes = found > 0 or not mode.trains
    start = find_checkpoint(experiment.init_checkpoint) if experiment.init_checkpoint and not resumes else None
    _choose_machinery(experiment)
    cluster = Cluster(experiment.workers, experiment.worker_index) if experiment.workers else Cluster.from_environment()
    job = _job(experiment.config, workdir, cluster) if mode.trains else None
    held_out = validation_data(experiment.config, experiment.validation, workdir) if mode.evaluates else None

    from filmgate.garden.evaluation import CheckpointEvaluator
    from filmgate.garden.training import Training

    evaluator = CheckpointEvaluator(experiment, held_out, home, output) if held_out else None
    if job:
        training = Training(experiment, job.model_copy(update={"initial_weights": start}), cluster, home, output)
        training.run(evaluator, throughout=mode == Mode.TRAIN_AND_EVAL)
    elif evaluator and mode == Mode.EVAL:
        evaluator.evaluate_checkpoint(home.latest())
    elif evaluator:
        evaluator.follow()


def _job(config: Config, workdir: str, cluster: Cluster) -> Job:
    if cluster.size == 1 and config.train.backend == "tensorflow" and not config.train.compute_threads:
        return make_job(*training_data(config, workdir))
    # The analysis starts TensorFlow, which can then neither join a cluster, set its threads nor leave the GPU to JAX.
    with ProcessPoolExecutor(1, get_context("spawn")) as apart:
        return make_job(*apart.submit(training_data, config, workdir).result())


def _choose_machinery(experiment: Experiment) -> None:
    """Keras and CUDA read these once, when they are imported."""
    if not find_spec(backend := experiment.config.train.backend):
        raise InputError(f"train.backend is {backend}, which is not installed: add filmgate's extra")
    os.environ["KERAS_BACKEND"] = backend
    if (count := experiment.most_gpus) is not None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[:count])
