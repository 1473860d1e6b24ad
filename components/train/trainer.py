"""Puts a job's model, feed and loop together, and stores the result."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import keras
import numpy as np

from components.train.defaults import make_plan
from components.train.engines.engine import Engine
from components.train.feed import Feed, Sampler
from components.train.job import Job
from components.train.loop import Loop
from components.train.objective import Objective
from components.train.validation import Validator
from filmgate import storage
from filmgate.console import counted, say
from filmgate.manifests import Training
from filmgate.models import VideoModel
from filmgate.store.index import Videos
from filmgate.store.reader import Store
from filmgate.versioned import MANIFEST


class Trainer:
    def __init__(self, job: Job, engine: Engine) -> None:
        self.job, self.engine = job, engine
        config, design, dataset = job.config, job.architecture, job.dataset
        store = Store(job.parts, means=not design.reads_frames)
        videos = Videos.read(job.dataset_folder, "train")
        if config.max_files:
            videos = videos[videos.part <= np.unique(videos.part)[: config.max_files][-1]]
        self.plan = make_plan(config, design, len(videos), engine.devices)
        sampler = Sampler(design.frames, design.sampling) if design.reads_frames else Sampler()
        self.feed = Feed(store, videos, sampler, self.plan.batch_size, config.seed, engine.cluster, config.mixup)

        with engine.scope(), _precision(engine.precision):
            self.model = self._new_model()
            frequencies = (np.array(dataset.class_counts) + 0.5) / (dataset.videos["train"] + 1)
            self.model.initialize(np.array(dataset.feature_means), np.array(dataset.feature_variances), frequencies)
        held_out = Videos.read(job.dataset_folder, "validate").sample(config.validation_videos)
        self.validator = Validator(self._new_model(), store, held_out, engine.cluster, engine.exchange)

    def fit(self) -> Loop:
        job, engine, plan = self.job, self.engine, self.plan
        if engine.cluster.is_chief:
            say(
                f"Train: {job.architecture.type} with {self.model.count_params():,} parameters; "
                f"{counted(plan.epochs, 'epoch')} of {counted(plan.epoch_steps, 'step')} at batch {plan.batch_size}; "
                f"{keras.backend.backend()}, {engine.precision}, {counted(engine.devices, engine.device_kind)}"
            )
        loop = Loop(engine, Objective(self.model, job.config), self.feed.batch, self.validator, plan, job.folder)
        loop.run()
        return loop

    def run(self) -> None:
        loop = self.fit()
        if self.engine.cluster.is_chief:
            self._store(loop)
        # No worker may leave while the chief still needs the cluster to be whole.
        self.engine.exchange(b"done")

    def _store(self, loop: Loop) -> None:
        model, name = self.validator.model, f"model-{uuid.uuid4().hex[:8]}.keras"
        model.set_weights(loop.best)
        with storage.staged(self.job.path(name)) as path:
            model.save(path)
        Training(
            fingerprint=self.job.fingerprint,
            weights=name,
            architecture=self.job.architecture,
            parameters=model.count_params(),
            history=loop.position.history,
            best_epoch=loop.position.best_epoch,
            stopped_early=loop.position.step < self.plan.steps,
        ).create(self.job.path(MANIFEST))

    def _new_model(self) -> VideoModel:
        dataset = self.job.dataset
        return VideoModel(self.job.architecture, dataset.layout.widths, len(dataset.class_counts), self.job.config.seed)


@contextmanager
def _precision(name: str) -> Iterator[None]:
    """Layers take their precision from Keras's setting at the moment they are made."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16" if name == "bfloat16" else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
