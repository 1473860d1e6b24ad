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


class Training:
    """Our epochs are as long as the shortest interval, and each interval is acted on at the end of one."""

    def __init__(self, experiment: Experiment, job: Job, cluster: Cluster, home: ModelDir, output: Output) -> None:
        self._experiment, self._job, self._home, self._output = experiment, job, home, output
        self._facts = model_facts(job.architecture, job.dataset.layout.widths, len(job.dataset.class_counts))
        self._engine = start_engine(job.config, cluster)
        if job.initial_weights:
            load_checkpoint(job.initial_weights, self._facts)

    def run(self, evaluator: CheckpointEvaluator | None, throughout: bool) -> None:
        """Evaluates the last step and, if `throughout`, at each validation interval too."""
        if evaluator:
            self._compare_with(evaluator)
        saves, checks = self._experiment.checkpoint_interval, self._experiment.validation.interval
        shortest = min(saves, checks if throughout else saves, self._job.config.steps or saves)
        config = self._job.config.model_copy(update={"steps_per_epoch": shortest})
        trainer = Trainer(self._job.model_copy(update={"folder": self._home.folder, "config": config}), self._engine)
        if self._engine.cluster.is_chief:
            self._home.claim(
                self._facts | {"global_batch_size": trainer.plan.batch_size, "optimizer": config.optimizer}
            )

        def on_epoch(epoch: Epoch, weights: list[np.ndarray]) -> None:
            if epoch.step < trainer.plan.steps:
                save, check = (epoch.step % interval < trainer.plan.epoch_steps for interval in (saves, checks))
                self._report(trainer, epoch, weights, save, evaluator if throughout and check else None)

        loop = trainer.fit(on_epoch)
        # Done here, the last step is also reported by a run that finds its training finished.
        self._report(trainer, loop.position.history[-1], loop.best, True, evaluator)
        self._engine.exchange(b"done")

    def _report(
        self,
        trainer: Trainer,
        epoch: Epoch,
        weights: list[np.ndarray],
        save: bool,
        evaluator: CheckpointEvaluator | None,
    ) -> None:
        model, config = trainer.validator.model, self._job.config
        model.set_weights(weights)
        rate_scale = model.classes if config.optimizer == "sgd" else 1
        l2_term = results.penalty(model, config.l2)
        figures = results.of_training(epoch, model.classes, l2_term, rate_scale, trainer.plan.batch_size)
        self._output.show("train", epoch.step, figures)
        if save and self._engine.cluster.is_chief:
            self._home.save(model, epoch.step, self._experiment.max_to_keep)
        if evaluator:
            evaluator.evaluate(model, epoch.step, self._engine)

    def _compare_with(self, evaluator: CheckpointEvaluator) -> None:
        if evaluator.layout != (layout := self._job.dataset.layout):
            raise InputError(f"The training files are {layout}, but the validation files are {evaluator.layout}")
        trained_on = Videos.read(self._job.dataset_folder, "train").hash
        if shared := int(np.isin(evaluator.evaluator.videos.hash, trained_on).sum()):
            warn(f"{counted(shared, 'validation video')} also in the training files, which flatters the results")
