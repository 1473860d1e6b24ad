"""Runs one `--mode` of `filmgate garden`, without the pipeline or the gate."""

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


def run_mode(mode: Mode, experiment: Experiment, model_dir: ModelDir, workdir: str, output: Output) -> None:
    """Trains, evaluates or both, as `mode` says. Data is packed in `workdir`, and results go to `output`."""
    # What can be refused at once is refused before any data is packed: `latest` raises if there is no checkpoint.
    latest_step = model_dir.latest() if mode == Mode.EVAL else max(model_dir.steps(), default=0)
    initial_weights = None
    if experiment.init_checkpoint and mode.trains and latest_step == 0:
        initial_weights = find_checkpoint(experiment.init_checkpoint)
    _choose_backend_and_gpus(experiment)
    cluster = Cluster(experiment.workers, experiment.worker_index) if experiment.workers else Cluster.from_environment()
    job = _job(experiment.config, workdir, cluster) if mode.trains else None
    held_out = validation_data(experiment.config, experiment.validation, workdir) if mode.evaluates else None

    # These import Keras, so they wait until its back end is chosen.
    from filmgate.garden.evaluation import CheckpointEvaluator
    from filmgate.garden.training import GardenTraining

    evaluator = CheckpointEvaluator(experiment, held_out, model_dir, output) if held_out else None
    if job:
        job = job.model_copy(update={"initial_weights": initial_weights})
        training = GardenTraining(experiment, job, cluster, model_dir, output)
        training.run(evaluator, throughout=mode == Mode.TRAIN_AND_EVAL)
    elif evaluator and mode == Mode.EVAL:
        evaluator.evaluate_checkpoint(model_dir.latest())
    elif evaluator:  # continuous_eval
        evaluator.follow()


def _job(config: Config, workdir: str, cluster: Cluster) -> Job:
    """Packs the training files, and returns the job that trains on them."""
    if cluster.size == 1 and config.train.backend == "tensorflow" and not config.train.compute_threads:
        return make_job(*training_data(config, workdir))
    # The analysis starts TensorFlow, which can then neither join a cluster, set its threads nor leave the GPU to JAX.
    with ProcessPoolExecutor(1, get_context("spawn")) as other_process:
        return make_job(*other_process.submit(training_data, config, workdir).result())


def _choose_backend_and_gpus(experiment: Experiment) -> None:
    """Sets Keras's back end and the visible GPUs. Keras and CUDA read those once, when they are imported."""
    backend = experiment.config.train.backend
    if not find_spec(backend):
        raise InputError(f"train.backend is {backend}, which is not installed: install filmgate[{backend}]")
    os.environ["KERAS_BACKEND"] = backend
    most_gpus = experiment.most_gpus
    if most_gpus is not None:
        first_gpus = ",".join(map(str, range(most_gpus)))
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", first_gpus).split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible[:most_gpus])
