"""Puts a job's model, feed and loop together, and stores the result."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import keras
import numpy as np

from filmgate import storage
from filmgate.components.train.defaults import Plan, fine_tuning_config, make_plan
from filmgate.components.train.engines.engine import Engine
from filmgate.components.train.job import Job
from filmgate.components.train.loop import Loop, OnEpoch
from filmgate.components.train.objective import Objective
from filmgate.components.train.validation import Validator
from filmgate.config.fields import LABELS, main_output
from filmgate.data.feed import Feed, Sampler, with_fields
from filmgate.data.store.index import Videos
from filmgate.data.store.ratings import Ratings
from filmgate.data.store.reader import Store
from filmgate.models import SegmentModel, VideoModel, load_model
from filmgate.models.scorer import KerasScorer
from filmgate.runtime.console import counted, say
from filmgate.runtime.manifests import Phase, Training
from filmgate.runtime.versioned import MANIFEST
from filmgate.tasks import SegmentEvaluator, evaluators_for
from filmgate.tasks.events.chunks import ChunkFeed, Task
from filmgate.tasks.segments.training import RatingObjective, prepare, rating_sampler


class Trainer:
    def __init__(self, job: Job, engine: Engine) -> None:
        self.job, self.engine = job, engine
        config, architecture = job.config, job.architecture
        self._videos = Videos.read(job.dataset_folder, "train")
        if config.max_files:
            self._videos = self._videos[self._videos.part <= np.unique(self._videos.part)[: config.max_files][-1]]
        frames = Store(job.parts)
        store = (
            frames if architecture.reads_frames or job.dataset.layout.kind != "frame" else Store(job.parts, means=True)
        )
        self.plan, self.feed = self._chunks(store) if architecture.keeps_time else self._whole_videos(store)
        with self._distributed():
            self.model = self._new_model()
            self._initialize(self.model)

        held_out, ratings = Videos.read(job.dataset_folder, "validate"), Ratings.read(job.dataset_folder)
        self._segments = SegmentEvaluator(frames, ratings.rated(held_out).sample(config.validation_videos), ratings)
        evaluators = evaluators_for(job.fields, held_out.sample(config.validation_videos), ratings, frames, store)
        self._scorer = KerasScorer(self._new_model(), on_batch=engine.watchdog.feed)
        main = main_output(job.fields.outputs)
        deciding = "loss" if main == LABELS else f"{main}/loss", job.fields.outputs[main].metrics(main)[0]
        self.validator = Validator(engine, self._scorer.video, self._scorer, evaluators, deciding)

    def run(self) -> None:
        """Trains, and stores the best epoch of each phase."""
        labels = self._keep(self.fit())
        segments = self._keep(self._fine_tune()) if self.job.config.segment_epochs else None
        if self.engine.cluster.is_chief:
            Training(
                fingerprint=self.job.fingerprint,
                architecture=self.job.architecture,
                parameters=self.model.count_params(),
                fields=self.job.fields,
                labels=labels,
                segments=segments,
                parent=self.job.parent,
            ).create(self.job.path(MANIFEST))
        # No worker may leave while the chief still needs the cluster to be whole.
        self.engine.exchange(b"done")

    def fit(self, on_epoch: OnEpoch | None = None) -> Loop:
        """The first phase, on video labels."""
        self._announce(f"{self.job.architecture.type} with {self.model.count_params():,} parameters", self.plan)
        objective = Objective(self.model, self.job.config)
        loop = Loop(self.engine, objective, self.feed.batch, self.validator, self.plan, self.job.folder)
        loop.run(on_epoch)
        return loop

    def _whole_videos(self, store: Store) -> tuple[Plan, Feed | ChunkFeed]:
        job, engine, config = self.job, self.engine, self.job.config
        plan = make_plan(config, job.architecture, len(self._videos), engine.devices)
        sampler = with_fields(Sampler.of(job.architecture, self._videos), job.fields)
        return plan, Feed(store, self._videos, sampler, plan.batch_size, config.seed, engine.cluster, config.mixup)

    def _chunks(self, store: Store) -> tuple[Plan, Feed | ChunkFeed]:
        job, engine, config = self.job, self.engine, self.job.config
        tasks = [Task(name, job.fields, self._videos) for name in job.fields.events]
        plan = make_plan(config, job.architecture, sum(task.chunks for task in tasks), engine.devices)
        return plan, ChunkFeed(store, tasks, job.fields, plan.batch_size, config.seed, engine.cluster, config.mixup)

    def _fine_tune(self) -> Loop:
        engine, config = self.engine, fine_tuning_config(self.job.config, self.plan)
        rated = replace(self._segments, videos=self._segments.ratings.rated(self._videos))
        examples, mix = prepare(engine, rated, self._scorer)
        plan = make_plan(config, self.job.architecture, len(examples), engine.devices)
        sampler = rating_sampler(examples, self.job.fields)
        feed = Feed(rated.store, examples, sampler, plan.batch_size, config.seed, engine.cluster)
        with self._distributed():
            model = SegmentModel(self._new_model())
            model.local.set_weights(self._scorer.video.get_weights())
            model.mix.assign(mix)
        copy = SegmentModel(self._new_model())
        validator = Validator(
            engine, copy, replace(self._scorer, segment=copy), [self._segments], ("segment_loss", "segment_map")
        )
        self._announce(f"fine-tuning on {counted(len(examples), 'segment rating')}", plan)
        objective = RatingObjective(model, config)
        loop = Loop(engine, objective, feed.batch, validator, plan, self.job.path("segments"))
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
            machinery = f"{keras.backend.backend()}, {engine.precision}, {counted(engine.devices, engine.device_kind)}"
            say(f"Train: {what}; {length} at batch {plan.batch_size}; {machinery}")

    def _new_model(self) -> VideoModel:
        job = self.job
        return VideoModel(
            job.architecture, job.dataset.layout.widths, len(job.dataset.class_counts), job.config.seed, job.fields
        )

    def _initialize(self, model: VideoModel) -> None:
        dataset = self.job.dataset
        if self.job.initial_weights:
            model.set_weights(load_model(self.job.initial_weights).get_weights())
        else:
            frequencies = (np.array(dataset.class_counts) + 0.5) / (dataset.videos["train"] + 1)
            model.initialize(np.array(dataset.feature_means), np.array(dataset.feature_variances), frequencies)

    @contextmanager
    def _distributed(self) -> Iterator[None]:
        """Layers take their precision from Keras's setting at the moment they are made."""
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy("mixed_bfloat16" if self.engine.precision == "bfloat16" else "float32")
        try:
            with self.engine.scope():
                yield
        finally:
            keras.config.set_dtype_policy(before)
