"""Puts a job's model, feed and loop together, and stores the result."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import keras
import numpy as np

from filmgate import storage
from filmgate.base.console import counted, say
from filmgate.components.train import probing
from filmgate.components.train.engines import Engine
from filmgate.components.train.loop import Loop, OnEpoch
from filmgate.components.train.neighbours import with_neighbours
from filmgate.components.train.optimizer import Objective
from filmgate.components.train.precision import choose_precision
from filmgate.components.train.validation import Validator, evaluate_on_workers
from filmgate.components.train.worker import Job
from filmgate.config.defaults import Plan, fine_tuning_config, make_plan
from filmgate.data.feed import Examples, VideoExamples, with_fields
from filmgate.data.store import DatasetReader
from filmgate.models import VideoModel, load_model, model_class
from filmgate.models.inheritance import inherit_weights
from filmgate.models.teacher import Teacher
from filmgate.runs.manifests import FINE_TUNING, Phase, Training
from filmgate.storage.documents import MANIFEST
from filmgate.tasks import tasks_of
from filmgate.tasks.judging import evaluators_for, videos_known
from filmgate.tasks.probe import PROBE
from filmgate.tasks.scorer import KerasScorer
from filmgate.tasks.training import FineTuning


class Trainer:
    """One worker's side of a job. Making one opens the data and builds the model, and `run` trains it."""

    def __init__(self, job: Job, engine: Engine) -> None:
        self.job = job
        self.engine = engine
        config = job.config
        # The architecture that decides which frames a batch holds. A student of the mean frame gets its teacher's.
        self._sampled_for = job.architecture
        if job.teaching and not job.architecture.reads_frames:
            self._sampled_for = job.teaching.architecture
        reads_frames = self._sampled_for.reads_frames or job.fields.window
        self._data = DatasetReader(job.dataset_folder, job.parts, means_suffice=not reads_frames)
        self._videos = self._data.videos("train")
        if config.max_files:
            last_part = np.unique(self._videos.part)[: config.max_files][-1]
            self._videos = self._videos[self._videos.part <= last_part]
        self._tasks = [task.training() for task in tasks_of(job.fields)]
        self._classes = len(job.dataset.class_counts)
        self._cases = self._tasks[0].cases(self._videos, self._classes)
        self._probe = None
        if job.architecture.type == "probe" and not job.initial_weights:
            self._probe = probing.shared_probe(
                engine, self._tasks[0], self._data, self._classes, config.label_smoothing
            )

        examples = self._examples()
        self.plan = make_plan(config, job.architecture, len(examples), engine.devices)
        if job.teaching:
            self.plan = replace(self.plan, weight_decay=self.plan.weight_decay * job.teaching.regularization)
        self.make_batch = examples.feed(self.plan.batch_size, config.seed, engine.cluster, config.mixup)

        self._scorer = KerasScorer(self._new_model(), on_batch=engine.watchdog.feed)
        self.precision = choose_precision(engine, self._scorer.video.count_params() * self.plan.batch_size)
        with self._distributed():
            self.model = self._new_model()
            self._initialize(self.model)
            self._teacher = self._load_teacher()
        self.validator = self._make_validator()

    def run(self, on_epoch: OnEpoch | None = None) -> None:
        """Trains, fine-tunes if a task asks for it, and stores each phase's best epoch and the training's manifest."""
        main = self._store_best(self.fit(on_epoch), is_main=True)
        tuning = self._wanted_fine_tuning()
        tuned = self._store_best(self._fine_tune(tuning)) if tuning else None
        if self.engine.cluster.is_chief:
            training = Training(
                fingerprint=self.job.fingerprint,
                architecture=self.job.architecture,
                parameters=self.model.count_params(),
                fields=self.job.fields,
                main=main,
                fine_tuning=tuned,
                parent=self.job.parent,
            )
            training.create(self.job.path(MANIFEST))
        # No worker may leave while the chief still needs the cluster to be whole.
        self.engine.exchange(b"done")

    def fit(self, on_epoch: OnEpoch | None = None) -> Loop:
        """Runs the main phase alone. Returns the finished loop, which has the history and the best weights."""
        architecture = self.job.architecture
        description = f"{architecture.type} with {self.model.count_params():,} parameters"
        if architecture.ensemble > 1:
            description = f"{architecture.ensemble} × {description}"
        if self._teacher:
            description += ", and a teacher"
        self._announce(description, self.plan)
        objective = Objective(self.model, self.job.config, self._teacher)
        loop = Loop(self.engine, objective, self.make_batch, self.validator, self.plan, self.job.folder)
        loop.run(on_epoch)
        return loop

    def _examples(self) -> Examples:
        """What to train on: a task's own examples, if one has any, or else whole videos."""
        for task in self._tasks:
            examples = task.examples(self._data, self._videos)
            if examples:
                return examples
        targets = [task.targets(self._cases, self._classes) for task in self._tasks]
        frames = self._tasks[0].sampler(self._sampled_for, self._cases)
        sampler = with_fields(frames, self.job.fields, targets)
        return VideoExamples(self._data.whole_videos, self._cases, sampler, frames.stride)

    def _make_validator(self) -> Validator:
        """The main task's first metric picks the best epoch, and the loss of the same output breaks ties."""
        config = self.job.config
        videos = self._data.videos("validate").sample(config.validation_videos)
        evaluators = evaluators_for(self.job.fields, self._data, videos)
        metric = tasks_of(self.job.fields)[0].metrics()[0]
        output, slash, _ = metric.rpartition("/")
        loss = f"{output}{slash}loss"
        return Validator(
            self.engine, self._scorer.video, self._scorer, evaluators, loss, metric, keeps_last=config.keep == "last"
        )

    def _wanted_fine_tuning(self) -> FineTuning | None:
        evaluate = partial(evaluate_on_workers, self.engine)
        for task in self._tasks:
            tuning = task.fine_tuning(self.job.config, self._data, self._videos, self._scorer, evaluate)
            if tuning:
                return tuning
        return None

    def _fine_tune(self, tuning: FineTuning) -> Loop:
        engine = self.engine
        rate = tuning.learning_rate or self.plan.learning_rate / 3
        config = fine_tuning_config(self.job.config, tuning.epochs, rate)
        plan = make_plan(config, self.job.architecture, len(tuning.examples), engine.devices)
        with self._distributed():
            local = self._new_model()
            local.set_weights(self._scorer.video.get_weights())
            model = tuning.wrap(local)
        copy = tuning.wrap(self._new_model())
        scorer = replace(self._scorer, tuned=copy)
        validator = Validator(engine, copy, scorer, [tuning.evaluator], tuning.loss, tuning.metric)
        self._announce(tuning.description, plan)
        make_batch = tuning.examples.feed(plan.batch_size, config.seed, engine.cluster, mixup=0)
        loop = Loop(engine, Objective(model, config), make_batch, validator, plan, self.job.path(FINE_TUNING))
        loop.run()
        return loop

    def _store_best(self, loop: Loop, is_main: bool = False) -> Phase:
        """Puts a finished loop's best weights in its validator's float32 model, which the chief stores."""
        model = loop.validator.model
        model.set_weights(loop.best)
        if is_main:
            self._calibrate()
        if is_main and self.job.architecture.neighbours:
            model = self._with_neighbours()
        name = f"{model.name}-{uuid.uuid4().hex[:8]}.keras"
        if self.engine.cluster.is_chief:
            with storage.staged(self.job.path(name)) as path:
                model.save(path)
        position = loop.position
        stopped_early = position.step < loop.plan.steps
        return Phase(
            weights=name, history=position.history, best_epoch=position.best_epoch, stopped_early=stopped_early
        )

    def _calibrate(self) -> None:
        """A probe that speaks for the trained model is stored, since the thresholds are fitted on its folds too."""
        probe = self._probe
        if probe and not probing.speaks_for(probe, self._scorer, self._tasks[0], self._data, self._cases):
            probe = None
        if probe and self.engine.cluster.is_chief:
            probe.save(self.job.path(PROBE))
        for task in self._tasks:
            task.calibrate(self._scorer, self._data, probe)

    def _with_neighbours(self) -> VideoModel:
        model = with_neighbours(self._scorer, self._data, self._videos)
        if model.neighbours is None:
            outcome = "the validate split shows no gain from neighbours, so the model keeps none"
        else:
            outcome = f"the model keeps {counted(model.neighbours.sizes.videos, 'training video')} as its neighbours"
        if self.engine.cluster.is_chief:
            say(f"Train: {outcome}")
        return model

    def _announce(self, description: str, plan: Plan) -> None:
        engine = self.engine
        if engine.cluster.is_chief:
            length = f"{counted(plan.epochs, 'epoch')} of {counted(plan.epoch_steps, 'step')}"
            machinery = f"{keras.backend.backend()}, {self.precision}, {counted(engine.devices, engine.device_kind)}"
            say(f"Train: {description}; {length} at batch {plan.batch_size}; {machinery}")

    def _new_model(self) -> VideoModel:
        job = self.job
        kind = model_class(job.architecture)
        return kind(job.architecture, job.dataset.layout.widths, self._classes, job.config.seed, job.fields)

    def _initialize(self, model: VideoModel) -> None:
        dataset = self.job.dataset
        counts = np.bincount(self._cases.labels.flatten().to_numpy(), minlength=self._classes)
        frequencies = (counts + 0.5) / (videos_known(self._cases, self._classes) + 1)
        model.initialize(np.array(dataset.feature_means), np.array(dataset.feature_variances), frequencies)
        if self._probe:
            probing.adapt(model, self._probe)
        if self.job.initial_weights:
            inherit_weights(model, load_model(self.job.initial_weights))

    def _load_teacher(self) -> Teacher | None:
        teaching = self.job.teaching
        if teaching is None:
            return None
        return Teacher(load_model(teaching.weights), self.job.fields, teaching.outputs, teaching.weight)

    @contextmanager
    def _distributed(self) -> Iterator[None]:
        """Where the models in training are made: in the engine's scope, and at the training's precision.

        Layers take their precision from Keras's setting at the moment they are made.
        """
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy("mixed_bfloat16" if self.precision == "bfloat16" else "float32")
        try:
            with self.engine.scope():
                yield
        finally:
            keras.config.set_dtype_policy(before)
