"""Charts as inline SVG. Names from the data stay in the templates, where they are escaped."""

import io
import re
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from filmgate.components.evaluate.gate.checks import title
from filmgate.metrics import Ranking
from filmgate.runtime.manifests import Phase

_BLUE, _GREY = "#2457c5", "#8a93a3"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 9,
    "text.color": "#1b2230",
    "text.parse_math": False,
    "axes.edgecolor": "#c9cfd9",
    "axes.labelcolor": "#5b6575",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#eceff4",
    "xtick.color": "#5b6575",
    "ytick.color": "#5b6575",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 3.5,
}


def precision_recall(candidate: Ranking, champion: Ranking | None) -> Markup:
    def draw(axes: Axes) -> None:
        for name, ranking, colour in ("Champion", champion, _GREY), ("Candidate", candidate, _BLUE):
            if ranking is not None:
                precision, recall = ranking.precision_recall()
                # Each precision holds from the recall before it, so the area under the steps is GAP.
                axes.stairs(precision, np.r_[0, recall], baseline=None, color=colour, lw=1.8, label=name)
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(loc="lower left", reverse=True)

    return _svg("Precision against recall", (9.6, 3.4), draw)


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
            axes.axvline(phase.best_epoch, color=_GREY, linestyle=":", linewidth=1, label="Epoch kept")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.set(xlabel="Epoch", ylabel=label)
            axes.legend()

        return _svg(f"{label} by epoch", (4.7, 2.9), draw)

    losses = [epoch.loss for epoch in history]
    shown = [metric] if metric in tracked else tracked[:1]
    return [
        chart(loss.replace("_", " ").capitalize(), ("Train", losses, _GREY), ("Validate", validation(loss), _BLUE)),
        *(chart(title(name), ("Validate", validation(name), _BLUE)) for name in shown),
    ]


def _svg(label: str, size: tuple[float, float], draw: Callable[[Axes], None]) -> Markup:
    # The salt makes element ids the same on every run, and different in each chart of the page.
    with mpl.rc_context({**_STYLE, "svg.hashsalt": label}):
        figure, text = Figure(size, layout="constrained"), io.StringIO()
        draw(figure.add_subplot())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    # Inside HTML, an SVG needs no prologue and no namespaces.
    body = re.sub(r' xmlns(:\w+)?="[^"]*"', "", text.getvalue().partition("<svg")[2])
    return Markup('<svg role="img" aria-label="{}"').format(label) + Markup(body)
