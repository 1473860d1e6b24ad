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
from filmgate.components.train.engines import Engine
from filmgate.components.train.loop import Loop, OnEpoch
from filmgate.components.train.optimizer import Objective
from filmgate.components.train.precision import choose_precision
from filmgate.components.train.validation import Validator, evaluate_on_workers
from filmgate.components.train.worker import Job
from filmgate.config.defaults import Plan, fine_tuning_config, make_plan
from filmgate.data.feed import Examples, Sampler, VideoExamples, with_fields
from filmgate.data.store import DatasetReader
from filmgate.models import VideoModel, load_model, model_class
from filmgate.models.inheritance import inherit_weights
from filmgate.models.teacher import Teacher
from filmgate.runs.manifests import FINE_TUNING, Phase, Training
from filmgate.storage.documents import MANIFEST
from filmgate.tasks import tasks_of
from filmgate.tasks.judging import evaluators_for
from filmgate.tasks.scorer import KerasScorer
from filmgate.tasks.training import FineTuning


class Trainer:
    def __init__(self, job: Job, engine: Engine) -> None:
        self.job, self.engine = job, engine
        config, architecture = job.config, job.architecture
        # A student of the mean frame gets the frames that its teacher needs.
        self._sampled = job.teaching.architecture if job.teaching and not architecture.reads_frames else architecture
        self._data = DatasetReader(job.dataset_folder, job.parts, means_suffice=not self._sampled.reads_frames)
        self._videos = self._data.videos("train")
        if config.max_files:
            self._videos = self._videos[self._videos.part <= np.unique(self._videos.part)[: config.max_files][-1]]
        tasks = tasks_of(job.fields)
        self._tasks = [task.training() for task in tasks]
        examples = self._examples()
        self.plan = make_plan(config, architecture, len(examples), engine.devices)
        if job.teaching:
            self.plan = replace(self.plan, weight_decay=self.plan.weight_decay * job.teaching.regularization)
        self.make_batch = examples.feed(self.plan.batch_size, config.seed, engine.cluster, config.mixup)
        self._scorer = KerasScorer(self._new_model(), on_batch=engine.watchdog.feed)
        self.precision = choose_precision(engine, self._scorer.video.count_params() * self.plan.batch_size)
        with self._distributed():
            self.model = self._new_model()
            self._initialize(self.model)
            self._teacher = self._load_teacher()

        held_out = self._data.videos("validate").sample(config.validation_videos)
        output, slash, _ = (metric := tasks[0].metrics()[0]).rpartition("/")
        evaluators = evaluators_for(job.fields, self._data, held_out)
        deciding = f"{output}{slash}loss", metric
        self.validator = Validator(
            engine, self._scorer.video, self._scorer, evaluators, deciding, keeps_last=config.keep == "last"
        )

    def run(self, on_epoch: OnEpoch | None = None) -> None:
        """Trains, and stores the best epoch of each phase."""
        main, evaluate = self._keep(self.fit(on_epoch)), partial(evaluate_on_workers, self.engine)
        asked = (
            task.fine_tuning(self.job.config, self._data, self._videos, self._scorer, evaluate) for task in self._tasks
        )
        tuning = next(filter(None, asked), None)
        tuned = self._keep(self._fine_tune(tuning)) if tuning else None
        if self.engine.cluster.is_chief:
            Training(
                fingerprint=self.job.fingerprint,
                architecture=self.job.architecture,
                parameters=self.model.count_params(),
                fields=self.job.fields,
                main=main,
                fine_tuning=tuned,
                parent=self.job.parent,
            ).create(self.job.path(MANIFEST))
        # No worker may leave while the chief still needs the cluster to be whole.
        self.engine.exchange(b"done")

    def fit(self, on_epoch: OnEpoch | None = None) -> Loop:
        """The main phase."""
        kind, members = self.job.architecture.type, self.job.architecture.ensemble
        what = f"{f'{members} × ' * (members > 1)}{kind} with {self.model.count_params():,} parameters"
        self._announce(f"{what}, and a teacher" if self._teacher else what, self.plan)
        objective = Objective(self.model, self.job.config, self._teacher)
        loop = Loop(self.engine, objective, self.make_batch, self.validator, self.plan, self.job.folder)
        loop.run(on_epoch)
        return loop

    def _examples(self) -> Examples:
        for task in self._tasks:
            if own := task.examples(self._data, self._videos):
                return own
        targets = [task.targets(self._videos) for task in self._tasks]
        sampler = with_fields(frames := Sampler.of(self._sampled, self._videos), self.job.fields, targets)
        balance = self.job.config.class_balance
        return VideoExamples(self._data.whole_videos, self._videos, sampler, balance, frames.stride)

    def _fine_tune(self, tuning: FineTuning) -> Loop:
        engine, rate = self.engine, tuning.learning_rate or self.plan.learning_rate / 3
        config = fine_tuning_config(self.job.config, tuning.epochs, rate)
        plan = make_plan(config, self.job.architecture, len(tuning.examples), engine.devices)
        with self._distributed():
            local = self._new_model()
            local.set_weights(self._scorer.video.get_weights())
            model = tuning.wrap(local)
        copy = tuning.wrap(self._new_model())
        scorer = replace(self._scorer, tuned=copy)
        validator = Validator(engine, copy, scorer, [tuning.evaluator], (tuning.loss, tuning.metric))
        self._announce(tuning.description, plan)
        make_batch = tuning.examples.feed(plan.batch_size, config.seed, engine.cluster, mixup=0)
        loop = Loop(engine, Objective(model, config), make_batch, validator, plan, self.job.path(FINE_TUNING))
        loop.run()
        return loop

    def _keep(self, loop: Loop) -> Phase:
        """Puts the best weights in the validator's float32 model, which the chief stores."""
        model, name = loop.validator.model, f"{loop.validator.model.name}-{uuid.uuid4().hex[:8]}.keras"
        model.set_weights(loop.best)
        if self.engine.cluster.is_chief:
            with storage.staged(self.job.path(name)) as path:
                model.save(path)
        position = loop.position
        stopped_early = position.step < loop.plan.steps
        return Phase(
            weights=name, history=position.history, best_epoch=position.best_epoch, stopped_early=stopped_early
        )

    def _announce(self, what: str, plan: Plan) -> None:
        if (engine := self.engine).cluster.is_chief:
            length = f"{counted(plan.epochs, 'epoch')} of {counted(plan.epoch_steps, 'step')}"
            machinery = f"{keras.backend.backend()}, {self.precision}, {counted(engine.devices, engine.device_kind)}"
            say(f"Train: {what}; {length} at batch {plan.batch_size}; {machinery}")

    def _new_model(self) -> VideoModel:
        job = self.job
        return model_class(job.architecture)(
            job.architecture, job.dataset.layout.widths, len(job.dataset.class_counts), job.config.seed, job.fields
        )

    def _initialize(self, model: VideoModel) -> None:
        dataset = self.job.dataset
        frequencies = (np.array(dataset.class_counts) + 0.5) / (dataset.videos["train"] + 1)
        model.initialize(np.array(dataset.feature_means), np.array(dataset.feature_variances), frequencies)
        if self.job.initial_weights:
            inherit_weights(model, load_model(self.job.initial_weights))

    def _load_teacher(self) -> Teacher | None:
        if (teaching := self.job.teaching) is None:
            return None
        return Teacher(load_model(teaching.weights), self.job.fields, teaching.outputs, teaching.weight)

    @contextmanager
    def _distributed(self) -> Iterator[None]:
        """Layers take their precision from Keras's setting at the moment they are made."""
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy("mixed_bfloat16" if self.precision == "bfloat16" else "float32")
        try:
            with self.engine.scope():
                yield
        finally:
            keras.config.set_dtype_policy(before)
