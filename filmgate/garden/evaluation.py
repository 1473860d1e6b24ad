"""Evaluates models on the validation files."""

import math
from time import monotonic, sleep

from filmgate import storage
from filmgate.components.train.curves import Curves
from filmgate.components.train.defaults import choose_architecture
from filmgate.components.train.engines.engine import Engine
from filmgate.components.train.validation import evaluate_on_workers
from filmgate.config.garden.experiment import Experiment
from filmgate.data.store.index import Videos
from filmgate.data.store.ratings import Ratings
from filmgate.data.store.reader import Store
from filmgate.garden import results
from filmgate.garden.checkpoint import load_checkpoint, model_facts
from filmgate.garden.model_dir import ModelDir
from filmgate.garden.output import Output
from filmgate.models import VideoModel
from filmgate.models.scorer import KerasScorer
from filmgate.runtime.console import say
from filmgate.runtime.errors import InputError
from filmgate.runtime.manifests import Dataset, Snapshot
from filmgate.tasks import LabelEvaluator, SegmentEvaluator

POLL_SECONDS = 1


class Evaluator:
    def __init__(self, experiment: Experiment, data: tuple[Snapshot, Dataset], home: ModelDir, output: Output) -> None:
        self._config, self._settings, self._home, self._output = experiment.config, experiment.validation, home, output
        self._curves = Curves(home.path(self._settings.summary_folder))
        snapshot, dataset = data
        self.layout, classes = dataset.layout, len(snapshot.vocabulary)
        architecture = choose_architecture(self._config.model, dataset.layout, dataset.videos["validate"])
        self._facts = model_facts(architecture, dataset.layout.widths, classes)

        folder, store = (
            snapshot.folder("datasets", dataset.fingerprint),
            Store(snapshot.parts(dataset.parts, self.layout)),
        )
        videos, most = Videos.read(folder, "validate"), self._settings.most_videos
        self.evaluator: LabelEvaluator | SegmentEvaluator
        if self._settings.on_segments:
            ratings = Ratings.read(folder)
            self.evaluator = SegmentEvaluator(store, ratings.rated(videos).sample(most), ratings)
        else:
            self.evaluator = LabelEvaluator(store, videos.sample(most), self._settings.top_k)

    def evaluate(self, model: VideoModel, step: int, engine: Engine | None = None) -> None:
        """With an engine, its workers share the videos."""
        if engine:
            (evaluated,) = evaluate_on_workers(
                engine, self.evaluator, [KerasScorer(model, on_batch=engine.watchdog.feed)]
            )
        else:
            (evaluated,) = self.evaluator.evaluate([KerasScorer(model)])
        l2_term = results.penalty(model, self._config.train.l2)
        figures = results.of_evaluation(evaluated, model.classes, self._settings.top_k, l2_term)
        if not math.isfinite(figures["total_loss"]):
            raise InputError(f"The scores of the model of step {step} are not finite. Try a lower learning rate.")
        self._output.show("eval", step, figures)
        if engine is None or engine.cluster.is_chief:
            self._curves.scalars(step, figures)
            self._curves.flush()
            if self._settings.best:
                self._home.offer(model, step, figures, self._settings.best)

    def evaluate_checkpoint(self, step: int) -> None:
        self.evaluate(load_checkpoint(self._home.checkpoint(step), self._facts), step)

    def follow(self) -> None:
        """Evaluates the newest checkpoint whenever there is one, up to that of the last step."""
        done = 0
        while done < (self._config.train.steps or math.inf) and (step := self._wait_for_later(done)):
            try:
                self.evaluate_checkpoint(step)
                done = step
            except InputError:
                # The trainer may have replaced it meanwhile.
                if storage.exists(self._home.checkpoint(step)):
                    raise
        if not done:
            raise InputError(f"No checkpoint came to {self._home.folder} within trainer.continuous_eval_timeout")

    def _wait_for_later(self, step: int) -> int | None:
        timeout = math.inf if self._settings.timeout is None else self._settings.timeout
        deadline = monotonic() + timeout
        say(f"Waiting for a checkpoint after step {step:,} in {self._home.folder}")
        while (latest := max(self._home.steps(), default=0)) <= step:
            if monotonic() >= deadline:
                say(f"No new checkpoint in {timeout:g} seconds")
                return None
            sleep(POLL_SECONDS)
        return latest
