"""The training loop: batches, validation, checkpoints and logs. It knows no back end."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from filmgate import storage
from filmgate.base.console import say
from filmgate.base.errors import InputError
from filmgate.components.train.checkpoints import Checkpoints, Position, Saved
from filmgate.components.train.engines import Engine
from filmgate.components.train.monitor import Monitor
from filmgate.components.train.optimizer import Objective, Schedule, kept_weights, make_optimizer
from filmgate.components.train.validation import Validator
from filmgate.config.defaults import Plan
from filmgate.data.feed import Batch, prefetched
from filmgate.hardware.devices import training_cores
from filmgate.runs.manifests import Epoch

# A loss is read this many steps after its step was sent, so that reading it never idles the device.
LAG = 4

OnEpoch = Callable[[Epoch, list[np.ndarray]], None]
"""Gets each epoch with its weights, on every worker, before its checkpoint is written."""


@dataclass
class _EpochTimer:
    """The steps of the current epoch that this process has run."""

    started: float = field(default_factory=time.perf_counter)
    steps: int = 0
    waited: float = 0


class Loop:
    """Trains `objective.model`, from the last checkpoint in `folder` if it has one.

    `make_batch` takes a step's number, and returns this worker's batch for it.
    """

    def __init__(
        self,
        engine: Engine,
        objective: Objective,
        make_batch: Callable[[int], Batch],
        validator: Validator,
        plan: Plan,
        folder: str,
    ) -> None:
        self.validator = validator
        self.plan = plan
        self._engine = engine
        self._make_batch = make_batch
        self._model = objective.model
        self._config = objective.config
        with engine.scope():
            optimizer = make_optimizer(self._config, plan, self._model)
        self._variables = [*self._model.variables, *optimizer.variables]
        self._kept = kept_weights(self._model, optimizer)
        self._checkpoints = Checkpoints(folder, plan.batch_size, self._config.keep_checkpoints)
        self._board = storage.join(folder, "tensorboard")
        self._monitor = Monitor(plan, self._board) if engine.cluster.is_chief else None
        self._losses: deque[tuple[int, Any]] = deque()
        self._saved_at = time.monotonic()
        self._trace = ExitStack()

        self.position = Position()
        self.best: list[np.ndarray] = []
        saved = self._latest_checkpoint()
        if saved:
            self._restore(saved)
        self._step = self.position.step
        self._epoch_loss = self.position.epoch_loss
        engine.compile(objective, optimizer)

    @property
    def out_of_patience(self) -> bool:
        """Whether `train.patience` epochs have passed since the best one."""
        if not self._config.patience:
            return False
        return len(self.position.history) - self.position.best_epoch >= self._config.patience

    def run(self, on_epoch: OnEpoch | None = None) -> None:
        """Trains until the plan's last step, or until patience runs out. Leaves the best epoch's weights in `best`."""
        with (
            self._monitor or nullcontext(),
            self._trace,
            closing(self._checkpoints),
            closing(self._batches()) as batches,
        ):
            while self._step < self.plan.steps and not self.out_of_patience:
                epoch, weights = self._epoch(batches)
                if on_epoch:
                    on_epoch(epoch, weights)
                self._record(epoch, weights)

    def _latest_checkpoint(self) -> Saved | None:
        """With several workers, the chief chooses one, and copies it to its own folder for the others to read."""
        checkpoints = self._checkpoints
        cluster = self._engine.cluster
        saved = checkpoints.latest() if cluster.is_chief else None
        if saved and cluster.size > 1:
            checkpoints.save(*saved)
            checkpoints.close()
        chief_attempt = self._engine.exchange(checkpoints.attempt.encode())[0].decode()
        return saved if cluster.is_chief else checkpoints.latest(chief_attempt)

    def _restore(self, saved: Saved) -> None:
        self.position, values, self.best = saved
        with self._engine.scope():
            for variable, value in zip(self._variables, values, strict=True):
                variable.assign(value)
        if self._monitor:
            say(f"  resuming from step {self.position.step:,}")

    def _batches(self) -> Generator[Any, None, None]:
        def make(step: int) -> Any:
            return self._engine.place(self._make_batch(step))

        steps = range(self._step, self.plan.steps)
        if self._config.dummy_feed:
            batch = make(0)
            return (batch for _ in steps)
        threads = self._config.feed_threads or max(1, training_cores() // 2)
        return prefetched(make, steps, threads)

    def _epoch(self, batches: Iterator[Any]) -> tuple[Epoch, list[np.ndarray]]:
        """Trains to the end of the epoch, and validates. Returns its figures, and the weights that were scored."""
        first = self.position.history[-1].step if self.position.history else 0
        last = min(first + self.plan.epoch_steps, self.plan.steps)
        timer = _EpochTimer()
        while self._step < last:
            asked = time.perf_counter()
            batch = next(batches)
            timer.waited += time.perf_counter() - asked
            timer.steps += 1
            self._train_on(batch)
            if self._step < last and time.monotonic() - self._saved_at >= self._config.checkpoint_seconds:
                self._save()
        self._read_losses(keep=0)
        seconds = time.perf_counter() - timer.started
        weights = [np.asarray(value) for value in self._engine.copies(self._kept)]
        epoch = Epoch(
            epoch=len(self.position.history) + 1,
            step=last,
            loss=self._epoch_loss / (last - first),
            learning_rate=float(Schedule(self._config.schedule, self.plan)(last - 1)),
            validation=self.validator(weights),
            videos_per_second=timer.steps * self.plan.batch_size / seconds,
            waiting=timer.waited / seconds,
        )
        _expect_finite(sum(epoch.validation.values()), last)
        if self._config.histograms:
            self._histograms(batch)
        return epoch, weights

    def _train_on(self, batch: Any) -> None:
        self._step += 1
        first_profiled, last_profiled = self._config.profile_steps or (0, 0)
        if self._step == first_profiled and self._engine.cluster.is_chief:
            uri = storage.join(self._board, f"steps-{first_profiled}-{last_profiled}")
            folder = self._trace.enter_context(storage.staged(uri))
            self._trace.enter_context(self._engine.trace(folder))
        self._losses.append((self._step, self._engine.step(batch)))
        if self._step == last_profiled:
            self._read_losses(keep=0)
            self._trace.close()
        else:
            self._read_losses(keep=LAG)

    def _read_losses(self, keep: int) -> None:
        """Waits for every step that is in flight but the last `keep`, and takes their losses."""
        while len(self._losses) > keep:
            step, pending = self._losses.popleft()
            loss = _expect_finite(float(pending), step)
            self._epoch_loss += loss
            if self._monitor:
                self._monitor.step(step, loss)
            self._engine.watchdog.feed()

    def _record(self, epoch: Epoch, weights: list[np.ndarray]) -> None:
        """Adds a finished epoch to the history, keeps its weights if it is the best, and writes a checkpoint."""
        history = self.position.history
        best_epoch = self.position.best_epoch
        if not best_epoch or self.validator.rank(epoch) > self.validator.rank(history[best_epoch - 1]):
            best_epoch = epoch.epoch
            self.best = weights
        self.position = self.position.model_copy(update={"history": [*history, epoch], "best_epoch": best_epoch})
        self._epoch_loss = 0
        if self._monitor:
            self._monitor.epoch(epoch, best_epoch == epoch.epoch)
        self._save()

    def _save(self) -> None:
        self._read_losses(keep=0)
        self.position = self.position.model_copy(update={"step": self._step, "epoch_loss": self._epoch_loss})
        if self._engine.cluster.is_chief:
            self._checkpoints.save(self.position, self._engine.copies(self._variables), self.best)
        self._saved_at = time.monotonic()

    def _histograms(self, batch: Any) -> None:
        weights: list[keras.Variable] = self._model.trainable_weights
        # Every worker takes part in the gradients' all-reduce, though only the chief writes them.
        kinds = {"weights": self._engine.copies(weights), "gradients": self._engine.gradients(batch)}
        if not self._monitor:
            return
        for kind, arrays in kinds.items():
            tags = [f"{kind}/{weight.path}" for weight in weights]
            self._monitor.histograms(self._step, dict(zip(tags, arrays, strict=True)))


def _expect_finite(loss: float, step: int) -> float:
    if math.isfinite(loss):
        return loss
    shown = "NaN" if math.isnan(loss) else loss
    raise InputError(
        f"Training stopped at step {step}: the loss is {shown}. "
        "Try a lower train.learning_rate, or set train.clip_norm."
    )
