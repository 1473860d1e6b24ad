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
    """The chief worker alone has one."""

    def __init__(self, plan: Plan, folder: str) -> None:
        self._plan, self._curves = plan, Curves(folder)
        columns = BarColumn(bar_width=24), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=console(), transient=True, disable=not console().is_terminal)
        self._task = self._bar.add_task("Compiling the step", total=plan.steps)
        self._first: tuple[int, float] | None = None
        self._shown = self._printed = time.monotonic()

    def __enter__(self) -> Self:
        if console().is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console().is_terminal:
            self._bar.stop()

    def step(self, step: int, loss: float) -> None:
        now, plan = time.monotonic(), self._plan
        if step % max(1, plan.steps // CURVE_POINTS) == 0:
            self._curves.scalars(step, {"train/loss": loss})
        # The first step includes compiling, so the pace is measured from its end.
        self._first = first_step, started = self._first or (step, now)
        if now - self._shown < 0.1 or now - started < 1:
            return
        self._shown, pace = now, (step - first_step) / (now - started)
        left = timedelta(seconds=round((plan.steps - step) / pace))
        status = f"step {step:,}/{plan.steps:,}  loss {loss:.3f}  {pace * plan.batch_size:,.0f} videos/s  {left} left"
        self._bar.update(self._task, completed=step, description=status)
        if now - self._printed > LINE_SECONDS:
            self._printed = now
            self._curves.flush()
            if not console().is_terminal:
                say(f"  {status}")

    def epoch(self, epoch: Epoch, best: bool) -> None:
        scalars = {f"validate/{name}": value for name, value in epoch.validation.items()}
        speed = {"speed/videos_per_second": epoch.videos_per_second, "speed/waiting": epoch.waiting}
        self._curves.scalars(epoch.step, scalars | speed | {"train/learning_rate": epoch.learning_rate})
        self._curves.flush()
        mark = "*" if best else " "
        shown = "  ".join(
            f"{name} {value:.4f}" for name, value in list(epoch.validation.items())[:2] if name != DENSITY
        )
        shown += f"  density {epoch.validation[DENSITY]:.1%}" if DENSITY in epoch.validation else ""
        say(
            f"  epoch {epoch.epoch}/{self._plan.epochs}  loss {epoch.loss:.4f}  {shown and f'validate {shown}{mark} '}"
            f"{epoch.videos_per_second:,.0f} videos/s, {epoch.waiting:.0%} waiting for data"
        )

    def histograms(self, step: int, arrays: Mapping[str, Any]) -> None:
        for tag, values in arrays.items():
            self._curves.histogram(step, tag, values)
