"""One self-contained HTML page that says whether a model shipped and why, then shows its mistakes and figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
import yaml
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from filmgate.config import Config
from filmgate.registry import Comparison, Verdict, Version
from filmgate.runs.manifests import Dataset, Phase, Training
from filmgate.runs.summary import plain_reason
from filmgate.tasks import title
from filmgate.tasks.judging import Review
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


def findings_of(reviews: Sequence[Review], dataset: Dataset) -> list[str]:
    """The tasks' findings, and a caution if the test videos may be too like the training videos."""
    findings = [finding for review in reviews for finding in review.findings]
    if findings and not dataset.groups:
        findings.append(
            "Nothing states the videos' sources, so these scores may be too high: clips of one recording or camera "
            "may be in both the train and the test split. data.group_key keeps them together."
        )
    return findings


def render_page(
    verdict: Verdict,
    reviews: Sequence[Review],
    training: Training,
    dataset: Dataset,
    history: Sequence[Version] = (),
    about: About | None = None,
) -> str:
    """The page, to be saved as UTF-8. `reviews` have the tasks' own sections."""
    phases = [phase for phase in (training.main, training.fine_tuning) if phase]
    return render(
        __package__,
        "page.html",
        verdict=verdict,
        outcome="Shipped" if verdict.passed else "Not shipped",
        why=plain_reason(verdict),
        reviews=reviews,
        training=training,
        curves=[(phase, training_curves(phase, verdict.metric)) for phase in phases],
        dataset=dataset,
        history=history,
        about=about,
        reach=_axis_reach,
    )


def _axis_reach(rows: list[Comparison]) -> float:
    """How far from zero a table's gain axis must run to show every interval."""
    furthest = 1e-4
    for row in rows:
        if row.gain and row.gain.interval:
            low, high = row.gain.interval
            furthest = max(furthest, abs(low), abs(high))
    return 1.05 * furthest


class _EpochCurve(NamedTuple):
    name: str
    values: list[float]
    colour: str


def training_curves(phase: Phase, metric: str) -> list[Markup]:
    """Charts of the losses, and of the gate's metric on the validate split (or another, if that was not tracked)."""
    # Validation gives its loss first, and then its metrics.
    validated = list(phase.history[0].validation) or ["loss"]
    loss, *tracked = validated

    train_loss = _EpochCurve("Train", [epoch.loss for epoch in phase.history], GREY)
    loss_title = loss.replace("_", " ").capitalize()
    charts = [_epoch_chart(phase, loss_title, [train_loss, _validation_curve(phase, loss)])]
    if tracked:
        shown = metric if metric in tracked else tracked[0]
        charts.append(_epoch_chart(phase, title(shown), [_validation_curve(phase, shown)]))
    return charts


def _validation_curve(phase: Phase, name: str) -> _EpochCurve:
    return _EpochCurve("Validate", [epoch.validation.get(name, np.nan) for epoch in phase.history], BLUE)


def _epoch_chart(phase: Phase, label: str, curves: Sequence[_EpochCurve]) -> Markup:
    epochs = [epoch.epoch for epoch in phase.history]

    def draw(axes: Axes) -> None:
        for curve in curves:
            axes.plot(epochs, curve.values, "o-", color=curve.colour, label=curve.name)
        axes.axvline(phase.best_epoch, color=GREY, linestyle=":", linewidth=1, label="Epoch kept")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(xlabel="Epoch", ylabel=label)
        axes.legend()

    return svg_chart(f"{label} by epoch", (4.7, 2.9), draw)
