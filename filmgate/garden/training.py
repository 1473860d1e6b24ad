"""Trains in `--model_dir`, with checkpoints and evaluations at the Garden's intervals."""

import numpy as np

from filmgate.base.console import counted, warn
from filmgate.base.errors import InputError
from filmgate.components.train.engines import start_engine
from filmgate.components.train.trainer import Trainer
from filmgate.components.train.worker import Job
from filmgate.config.garden.experiment import Experiment
from filmgate.data.store import Videos
from filmgate.garden import results
from filmgate.garden.evaluation import CheckpointEvaluator, load_checkpoint, model_facts
from filmgate.garden.model_dir import ModelDir
from filmgate.garden.results import Output
from filmgate.hardware.cluster import Cluster
from filmgate.runs.manifests import Epoch


class GardenTraining:
    """Runs a job by the Garden's intervals, which count steps.

    Our epochs are made as long as the shortest interval, and each interval is acted on at the end of one.
    """

    def __init__(self, experiment: Experiment, job: Job, cluster: Cluster, model_dir: ModelDir, output: Output) -> None:
        self._experiment = experiment
        self._job = job
        self._model_dir = model_dir
        self._output = output
        self._facts = model_facts(job.architecture, job.dataset.layout.widths, len(job.dataset.class_counts))
        self._engine = start_engine(job.config, cluster)
        if job.initial_weights:
            load_checkpoint(job.initial_weights, self._facts)  # only to refuse one that does not fit

    def run(self, evaluator: CheckpointEvaluator | None, throughout: bool) -> None:
        """Trains. An evaluator scores the last step and, if `throughout`, each validation interval too."""
        if evaluator:
            self._check_validation_files(evaluator)
        save_every = self._experiment.checkpoint_interval
        evaluate_every = self._experiment.validation.interval
        shortest = min(save_every, self._job.config.steps or save_every)
        if throughout:
            shortest = min(shortest, evaluate_every)
        config = self._job.config.model_copy(update={"steps_per_epoch": shortest})
        job = self._job.model_copy(update={"folder": self._model_dir.folder, "config": config})
        trainer = Trainer(job, self._engine)
        if self._engine.cluster.is_chief:
            training_facts = {"global_batch_size": trainer.plan.batch_size, "optimizer": config.optimizer}
            self._model_dir.claim(self._facts | training_facts)

        def on_epoch(epoch: Epoch, weights: list[np.ndarray]) -> None:
            if epoch.step >= trainer.plan.steps:
                return
            # An interval is due if one of its multiples fell within this epoch.
            save = epoch.step % save_every < trainer.plan.epoch_steps
            evaluate = throughout and epoch.step % evaluate_every < trainer.plan.epoch_steps
            self._report(trainer, epoch, weights, save, evaluator if evaluate else None)

        loop = trainer.fit(on_epoch)
        # Done here, the last step is also reported by a run that finds its training finished.
        self._report(trainer, loop.position.history[-1], loop.best, save=True, evaluator=evaluator)
        self._engine.exchange(b"done")

    def _report(
        self,
        trainer: Trainer,
        epoch: Epoch,
        weights: list[np.ndarray],
        save: bool,
        evaluator: CheckpointEvaluator | None,
    ) -> None:
        """Shows an epoch's results, and saves or evaluates its weights if asked."""
        model = trainer.validator.model
        config = self._job.config
        model.set_weights(weights)
        rate_scale = model.classes if config.optimizer == "sgd" else 1
        l2_term = results.penalty(model, config.l2)
        figures = results.of_training(epoch, model.classes, l2_term, rate_scale, trainer.plan.batch_size)
        self._output.show("train", epoch.step, figures)
        if save and self._engine.cluster.is_chief:
            self._model_dir.save(model, epoch.step, self._experiment.max_to_keep)
        if evaluator:
            evaluator.evaluate(model, epoch.step, self._engine)

    def _check_validation_files(self, evaluator: CheckpointEvaluator) -> None:
        """Refuses validation files of another layout, and warns of videos that are trained on too."""
        layout = self._job.dataset.layout
        if evaluator.layout != layout:
            raise InputError(f"The training files are {layout}, but the validation files are {evaluator.layout}")
        trained_on = Videos.read(self._job.dataset_folder, "train").hash
        shared = int(np.isin(evaluator.evaluator.videos.hash, trained_on).sum())
        if shared:
            warn(f"{counted(shared, 'validation video')} also in the training files, which flatters the results")
