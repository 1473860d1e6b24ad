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
    """Trains `objective.model`, from the folder's last checkpoint if it has one."""

    def __init__(
        self,
        engine: Engine,
        objective: Objective,
        make_batch: Callable[[int], Batch],
        validator: Validator,
        plan: Plan,
        folder: str,
    ) -> None:
        self._engine, self._make_batch, self.validator, self.plan = engine, make_batch, validator, plan
        self._model, self._config = objective.model, objective.config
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
        if saved := self._latest_checkpoint():
            self._restore(saved)
        self._step, self._epoch_loss = self.position.step, self.position.epoch_loss
        engine.compile(objective, optimizer)

    @property
    def out_of_patience(self) -> bool:
        return len(self.position.history) - self.position.best_epoch >= (self._config.patience or math.inf)

    def run(self, on_epoch: OnEpoch | None = None) -> None:
        """Leaves the weights of the best epoch in `best`."""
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
        checkpoints, cluster = self._checkpoints, self._engine.cluster
        saved = checkpoints.latest() if cluster.is_chief else None
        if saved and cluster.size > 1:
            checkpoints.save(*saved)
            checkpoints.close()
        attempt = self._engine.exchange(checkpoints.attempt.encode())[0].decode()
        return saved if cluster.is_chief else checkpoints.latest(attempt)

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
        return prefetched(make, steps, self._config.feed_threads or max(1, training_cores() // 2))

    def _epoch(self, batches: Iterator[Any]) -> tuple[Epoch, list[np.ndarray]]:
        first = self.position.history[-1].step if self.position.history else 0
        last, timer = min(first + self.plan.epoch_steps, self.plan.steps), _EpochTimer()
        while self._step < last:
            asked = time.perf_counter()
            batch = next(batches)
            timer.waited += time.perf_counter() - asked
            timer.steps += 1
            self._train_on(batch)
            if self._step < last and time.monotonic() - self._saved_at >= self._config.checkpoint_seconds:
                self._save()
        self._read_losses(0)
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
        first, last = self._config.profile_steps or (0, 0)
        if self._step == first and self._engine.cluster.is_chief:
            name = storage.join(self._board, f"steps-{first}-{last}")
            self._trace.enter_context(self._engine.trace(self._trace.enter_context(storage.staged(name))))
        self._losses.append((self._step, self._engine.step(batch)))
        self._read_losses(0 if self._step == last else LAG)
        if self._step == last:
            self._trace.close()

    def _read_losses(self, keep: int) -> None:
        while len(self._losses) > keep:
            step, pending = self._losses.popleft()
            loss = _expect_finite(float(pending), step)
            self._epoch_loss += loss
            if self._monitor:
                self._monitor.step(step, loss)
            self._engine.watchdog.feed()

    def _record(self, epoch: Epoch, weights: list[np.ndarray]) -> None:
        history, best_epoch = self.position.history, self.position.best_epoch
        if not best_epoch or self.validator.rank(epoch) > self.validator.rank(history[best_epoch - 1]):
            best_epoch, self.best = epoch.epoch, weights
        self.position = self.position.model_copy(update={"history": [*history, epoch], "best_epoch": best_epoch})
        self._epoch_loss = 0
        if self._monitor:
            self._monitor.epoch(epoch, best_epoch == epoch.epoch)
        self._save()

    def _save(self) -> None:
        self._read_losses(0)
        self.position = self.position.model_copy(update={"step": self._step, "epoch_loss": self._epoch_loss})
        if self._engine.cluster.is_chief:
            self._checkpoints.save(self.position, self._engine.copies(self._variables), self.best)
        self._saved_at = time.monotonic()

    def _histograms(self, batch: Any) -> None:
        weights: list[keras.Variable] = self._model.trainable_weights
        kinds = {"weights": self._engine.copies(weights), "gradients": self._engine.gradients(batch)}
        named = {f"{kind}/{x.path}": array for kind in kinds for x, array in zip(weights, kinds[kind], strict=True)}
        if self._monitor:
            self._monitor.histograms(self._step, named)


def _expect_finite(loss: float, step: int) -> float:
    if not math.isfinite(loss):
        advice = "Try a lower train.learning_rate, or set train.clip_norm."
        raise InputError(
            f"Training stopped at step {step}: the loss is {'NaN' if math.isnan(loss) else loss}. {advice}"
        )
    return loss
