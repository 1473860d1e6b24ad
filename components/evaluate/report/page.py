"""Gathers what the templates show."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from components.evaluate.checks import signed, title
from components.evaluate.report import charts
from components.evaluate.report.classes import extremes
from components.evaluate.timelines import Timeline
from filmgate.manifests import Dataset, Training
from filmgate.metrics import Ranking
from filmgate.registry import Version
from filmgate.verdict import Comparison, Verdict
from filmgate.vocabulary import Vocabulary


def render(
    verdict: Verdict,
    candidate: Ranking,
    champion: Ranking | None,
    vocabulary: Vocabulary,
    training: Training,
    dataset: Dataset,
    history: Sequence[Version] = (),
    timelines: Sequence[Timeline] = (),
) -> str:
    """The page, to be saved as UTF-8. `champion` is None if there is none, or it could not be scored."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(metric=title, signed=signed, score="{:.4f}".format, whole="{:,.0f}".format)
    environment.filters["reach"] = _reach
    labelled = len(candidate.labels) > 0
    return environment.get_template("page.html").render(
        verdict=verdict,
        history=history,
        timelines=timelines,
        classes=extremes(candidate, champion, vocabulary) if labelled else None,
        precision_recall=charts.precision_recall(candidate, champion) if labelled else None,
        training=training,
        curves=[
            (phase, charts.training_curves(phase, verdict.metric))
            for phase in (training.labels, training.segments)
            if phase
        ],
        dataset=dataset,
    )


def _reach(rows: list[Comparison]) -> float:
    """How far from zero a table's gain axis must run to show every interval."""
    ends = [abs(end) for row in rows if row.gain and row.gain.interval for end in row.gain.interval]
    return 1.05 * max([1e-4, *ends])
