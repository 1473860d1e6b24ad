"""Templates and inline SVG charts for the report. Names from the data stay in templates, which escape them."""

import io
import re
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from filmgate.base.console import signed
from filmgate.tasks import title

BLUE = "#2457c5"
GREY = "#8a93a3"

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


def render(package: str | None, template: str, **context: Any) -> Markup:
    """Fills in a template from a package's `templates` folder."""
    loader = PackageLoader(str(package))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(metric=title, signed=signed, score="{:.4f}".format, whole="{:,.0f}".format)
    return Markup(environment.get_template(template).render(context))


def svg_chart(label: str, size: tuple[float, float], draw: Callable[[Axes], None]) -> Markup:
    """A chart as inline SVG. `label` names it for screen readers, `size` is in inches, and `draw` fills its axes."""
    svg = io.StringIO()
    # The salt makes element ids the same on every run, and different in each chart of the page.
    with mpl.rc_context({**_STYLE, "svg.hashsalt": label}):
        figure = Figure(size, layout="constrained")
        draw(figure.add_subplot())
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", metadata=no_metadata)
    # Inside HTML, an SVG needs no prologue and no namespaces.
    _, _, body = svg.getvalue().partition("<svg")
    body = re.sub(r' xmlns(:\w+)?="[^"]*"', "", body)
    return Markup('<svg role="img" aria-label="{}"').format(label) + Markup(body)
