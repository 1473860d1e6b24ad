"""One self-contained HTML page that says what the gate decided, and why."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import yaml
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from filmgate.config import Config
from filmgate.registry import Comparison, Verdict, Version
from filmgate.runs.manifests import Dataset, Phase, Training
from filmgate.tasks import title
from filmgate.tasks.report import BLUE, GREY, render, svg_chart


@dataclass(frozen=True)
class About:
    """Which run a report is of."""

    run: str
    when: datetime
    config: Config
    model: str
    tables: Sequence[str]
    """The CSV files' paths from the report."""

    @property
    def settings(self) -> str:
        """What the config says, as YAML. No path is folded over two lines."""
        settings = self.config.model_dump(mode="json", exclude_defaults=True)
        return yaml.safe_dump(settings, allow_unicode=True, width=math.inf)


def render_page(
    verdict: Verdict,
    sections: Sequence[Markup],
    training: Training,
    dataset: Dataset,
    history: Sequence[Version] = (),
    about: About | None = None,
) -> str:
    """The page, to be saved as UTF-8. `sections` are the tasks' own."""
    phases = filter(None, (training.main, training.fine_tuning))
    return render(
        __package__,
        "page.html",
        verdict=verdict,
        sections=sections,
        training=training,
        curves=[(phase, training_curves(phase, verdict.metric)) for phase in phases],
        dataset=dataset,
        history=history,
        about=about,
        reach=_reach,
    )


def _reach(rows: list[Comparison]) -> float:
    """How far from zero a table's gain axis must run to show every interval."""
    ends = [abs(end) for row in rows if row.gain and row.gain.interval for end in row.gain.interval]
    return 1.05 * max([1e-4, *ends])


def training_curves(phase: Phase, metric: str) -> list[Markup]:
    """The losses, and the gate's metric on the validate split (or another, if that was not tracked)."""
    history = phase.history
    loss, *tracked = history[0].validation or ["loss"]

    def validation(name: str) -> list[float]:
        return [epoch.validation.get(name, np.nan) for epoch in history]

    def chart(label: str, *lines: tuple[str, list[float], str]) -> Markup:
        def draw(axes: Axes) -> None:
            for name, values, colour in lines:
                axes.plot([epoch.epoch for epoch in history], values, "o-", color=colour, label=name)
            axes.axvline(phase.best_epoch, color=GREY, linestyle=":", linewidth=1, label="Epoch kept")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.set(xlabel="Epoch", ylabel=label)
            axes.legend()

        return svg_chart(f"{label} by epoch", (4.7, 2.9), draw)

    losses = [epoch.loss for epoch in history]
    shown = [metric] if metric in tracked else tracked[:1]
    return [
        chart(loss.replace("_", " ").capitalize(), ("Train", losses, GREY), ("Validate", validation(loss), BLUE)),
        *(chart(title(name), ("Validate", validation(name), BLUE)) for name in shown),
    ]
