"""Loads checkpoints, and evaluates them on the validation files."""

import math
from collections.abc import Sequence
from time import monotonic, sleep
from typing import Any
from zipfile import BadZipFile

from filmgate import storage
from filmgate.base.console import say
from filmgate.base.errors import InputError
from filmgate.components.train.curves import Curves
from filmgate.components.train.engines import Engine
from filmgate.components.train.validation import evaluate_on_workers
from filmgate.config import Architecture
from filmgate.config.defaults import choose_architecture
from filmgate.config.garden.experiment import Experiment
from filmgate.garden import results
from filmgate.garden.model_dir import ModelDir, require_same
from filmgate.garden.results import Output
from filmgate.models import VideoModel, load_model
from filmgate.runs.manifests import Dataset, Snapshot
from filmgate.tasks.labels.judging import LabelEvaluator
from filmgate.tasks.scorer import KerasScorer
from filmgate.tasks.segments.judging import SegmentEvaluator

POLL_SECONDS = 1


class CheckpointEvaluator:
    """Scores models on the validation files, shows and logs the results, and keeps the best model."""

    def __init__(
        self, experiment: Experiment, data: tuple[Snapshot, Dataset], model_dir: ModelDir, output: Output
    ) -> None:
        self._config = experiment.config
        self._settings = experiment.validation
        self._model_dir = model_dir
        self._output = output
        self._curves = Curves(model_dir.path(self._settings.summary_folder))
        snapshot, dataset = data
        self.layout = dataset.layout
        architecture = choose_architecture(self._config.model, dataset.layout, dataset.videos["validate"])
        self._facts = model_facts(architecture, dataset.layout.widths, len(snapshot.vocabulary))

        reader = snapshot.reader(dataset)
        most_videos = self._settings.most_videos
        videos = reader.videos("validate")
        self.evaluator: LabelEvaluator | SegmentEvaluator
        if self._settings.on_segments:
            self.evaluator = SegmentEvaluator(reader, reader.ratings.rated(videos).sample(most_videos))
        else:
            self.evaluator = LabelEvaluator(reader, videos.sample(most_videos), self._settings.top_k)

    def evaluate(self, model: VideoModel, step: int, engine: Engine | None = None) -> None:
        """Scores the model of a step. With an engine, its workers share the videos."""
        if engine:
            scorer = KerasScorer(model, on_batch=engine.watchdog.feed)
            (evaluated,) = evaluate_on_workers(engine, self.evaluator, [scorer])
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
                self._model_dir.offer(model, step, figures, self._settings.best)

    def evaluate_checkpoint(self, step: int) -> None:
        """Loads and scores the checkpoint of a step."""
        self.evaluate(load_checkpoint(self._model_dir.checkpoint(step), self._facts), step)

    def follow(self) -> None:
        """Evaluates the newest checkpoint whenever there is one, up to that of the last step."""
        last_step = self._config.train.steps or math.inf
        done = 0
        while done < last_step:
            step = self._wait_for_later(done)
            if step is None:
                break
            try:
                self.evaluate_checkpoint(step)
                done = step
            except InputError:
                # The trainer may have replaced it meanwhile.
                if storage.exists(self._model_dir.checkpoint(step)):
                    raise
        if not done:
            raise InputError(f"No checkpoint came to {self._model_dir.folder} within trainer.continuous_eval_timeout")

    def _wait_for_later(self, step: int) -> int | None:
        """The newest checkpoint's step, once it is after `step`. None if the wait times out."""
        timeout = math.inf if self._settings.timeout is None else self._settings.timeout
        deadline = monotonic() + timeout
        say(f"Waiting for a checkpoint after step {step:,} in {self._model_dir.folder}")
        while True:
            latest = max(self._model_dir.steps(), default=0)
            if latest > step:
                return latest
            if monotonic() >= deadline:
                say(f"No new checkpoint in {timeout:g} seconds")
                return None
            sleep(POLL_SECONDS)


def model_facts(architecture: Architecture, widths: Sequence[int], classes: int) -> dict[str, Any]:
    """The settings that give a model's weights their shapes and their meaning, by name."""
    return architecture.shapes() | {"feature_sizes": list(widths), "num_classes": classes}


def load_checkpoint(uri: str, facts: dict[str, Any]) -> VideoModel:
    """The model in a `.keras` file. Raises `InputError` if it is damaged, or its `model_facts` are not `facts`."""
    try:
        model = load_model(uri)
    except (ValueError, KeyError, FileNotFoundError, BadZipFile):
        model = None
    if not isinstance(model, VideoModel):
        raise InputError(f"{uri} is damaged, or is not one of filmgate's checkpoints")
    advice = "Give the model settings that it was trained with."
    require_same(model_facts(model.architecture, model.widths, model.classes), facts, uri, advice)
    return model
