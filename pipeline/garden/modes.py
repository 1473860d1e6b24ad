"""Runs one mode, in this process."""

import os
from importlib.util import find_spec

from components.train.stage import make_job
from filmgate.config.garden.experiment import Experiment
from filmgate.config.garden.mode import Mode
from filmgate.errors import Refusal
from pipeline.garden.data import training_data, validation_data
from pipeline.garden.model_dir import ModelDir, find_checkpoint
from pipeline.garden.output import Output


def run_mode(mode: Mode, experiment: Experiment, home: ModelDir, workdir: str, output: Output) -> None:
    # What can be refused at once is refused before any data is packed.
    found = home.latest() if mode == Mode.EVAL else max(home.steps(), default=0)
    resumes = found > 0 or not mode.trains
    start = find_checkpoint(experiment.init_checkpoint) if experiment.init_checkpoint and not resumes else None
    _choose_machinery(experiment)
    job = make_job(*training_data(experiment.config, workdir)) if mode.trains else None
    held_out = validation_data(experiment.config, experiment.validation, workdir) if mode.evaluates else None

    from pipeline.garden.evaluation import Evaluator
    from pipeline.garden.training import Training

    evaluator = Evaluator(experiment, held_out, home, output) if held_out else None
    if job:
        training = Training(experiment, job.model_copy(update={"initial_weights": start}), home, output)
        training.run(evaluator, throughout=mode == Mode.TRAIN_AND_EVAL)
    elif evaluator and mode == Mode.EVAL:
        evaluator.evaluate_checkpoint(home.latest())
    elif evaluator:
        evaluator.follow()


def _choose_machinery(experiment: Experiment) -> None:
    """Keras and CUDA read these once, when they are imported."""
    if not find_spec(backend := experiment.config.train.backend):
        raise Refusal(f"train.backend is {backend}, which is not installed: add filmgate's extra")
    os.environ["KERAS_BACKEND"] = backend
    if (count := experiment.most_gpus) is not None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[:count])
