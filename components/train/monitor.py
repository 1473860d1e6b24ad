"""What the user sees of training: a bar on a terminal, plain lines elsewhere, and TensorBoard's curves."""

import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self

from rich.progress import BarColumn, Progress, TextColumn

from filmgate.base.console import console, say
from filmgate.components.train.curves import Curves
from filmgate.config.defaults import Plan
from filmgate.runs.manifests import DENSITY, Epoch

LINE_SECONDS = 15
CURVE_POINTS = 500


class Monitor:
    """Shows a training's progress, and writes its curves to `folder`. The chief worker alone has one."""

    def __init__(self, plan: Plan, folder: str) -> None:
        self._plan = plan
        self._curves = Curves(folder)
        self._bar = Progress(
            BarColumn(bar_width=24),
            TextColumn("{task.description}", markup=False),
            console=console(),
            transient=True,
            disable=not console().is_terminal,
        )
        self._task = self._bar.add_task("Compiling the step", total=plan.steps)
        self._first_step: tuple[int, float] | None = None
        """Its number, and when it ended."""
        self._bar_updated_at = time.monotonic()
        self._printed_at = time.monotonic()

    def __enter__(self) -> Self:
        if console().is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console().is_terminal:
            self._bar.stop()

    def step(self, step: int, loss: float) -> None:
        """Takes the loss of a finished step, and now and then shows the pace and the time left."""
        now = time.monotonic()
        plan = self._plan
        if step % max(1, plan.steps // CURVE_POINTS) == 0:
            self._curves.scalars(step, {"train/loss": loss})
        # The first step includes compiling, so the pace is measured from its end.
        if self._first_step is None:
            self._first_step = (step, now)
        first_step, started = self._first_step
        if now - self._bar_updated_at < 0.1 or now - started < 1:
            return

        self._bar_updated_at = now
        pace = (step - first_step) / (now - started)
        left = timedelta(seconds=round((plan.steps - step) / pace))
        status = f"step {step:,}/{plan.steps:,}  loss {loss:.3f}  {pace * plan.batch_size:,.0f} videos/s  {left} left"
        self._bar.update(self._task, completed=step, description=status)
        if now - self._printed_at > LINE_SECONDS:
            self._printed_at = now
            self._curves.flush()
            if not console().is_terminal:
                say(f"  {status}")

    def epoch(self, epoch: Epoch, best: bool) -> None:
        """Writes an epoch's figures to the curves, and prints its line, with a star if it is the best so far."""
        scalars = {f"validate/{name}": value for name, value in epoch.validation.items()}
        scalars["speed/videos_per_second"] = epoch.videos_per_second
        scalars["speed/waiting"] = epoch.waiting
        scalars["train/learning_rate"] = epoch.learning_rate
        self._curves.scalars(epoch.step, scalars)
        self._curves.flush()

        line = f"  epoch {epoch.epoch}/{self._plan.epochs}  loss {epoch.loss:.4f}  "
        validation = _validation_text(epoch.validation)
        if validation:
            mark = "*" if best else " "
            line += f"validate {validation}{mark} "
        say(f"{line}{epoch.videos_per_second:,.0f} videos/s, {epoch.waiting:.0%} waiting for data")

    def histograms(self, step: int, arrays: Mapping[str, Any]) -> None:
        """Adds a histogram of each array to the curves, under its name."""
        for tag, values in arrays.items():
            self._curves.histogram(step, tag, values)


def _validation_text(validation: Mapping[str, float]) -> str:
    """The loss and the metric that pick the best epoch, which come first, and the density of any lookup layers."""
    first_two = list(validation.items())[:2]
    text = "  ".join(f"{name} {value:.4f}" for name, value in first_two if name != DENSITY)
    if DENSITY in validation:
        text += f"  density {validation[DENSITY]:.1%}"
    return text
