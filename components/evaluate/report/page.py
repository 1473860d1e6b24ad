"""Gathers what the templates show."""

from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from filmgate.components.evaluate.gate.checks import signed, title
from filmgate.components.evaluate.report import charts
from filmgate.data.sources.vocabulary import Vocabulary
from filmgate.metrics import Ranking
from filmgate.registry.verdict import Comparison, Verdict
from filmgate.registry.versions import Version
from filmgate.runtime.manifests import Dataset, Training
from filmgate.tasks.labels.report import extremes
from filmgate.tasks.segments.timelines import Timeline


def render(
    verdict: Verdict,
    candidate: Ranking | None,
    champion: Ranking | None,
    vocabulary: Vocabulary,
    training: Training,
    dataset: Dataset,
    history: Sequence[Version] = (),
    timelines: Sequence[Timeline] = (),
    statistics: Mapping[str, Mapping[str, float]] | None = None,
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
    labelled = candidate if candidate is not None and len(candidate.labels) else None
    return environment.get_template("page.html").render(
        verdict=verdict,
        history=history,
        timelines=timelines,
        classes=extremes(labelled, champion, vocabulary) if labelled else None,
        precision_recall=charts.precision_recall(labelled, champion) if labelled else None,
        training=training,
        curves=[
            (phase, charts.training_curves(phase, verdict.metric))
            for phase in (training.labels, training.segments)
            if phase
        ],
        dataset=dataset,
        statistics=statistics,
    )


def _reach(rows: list[Comparison]) -> float:
    """How far from zero a table's gain axis must run to show every interval."""
    ends = [abs(end) for row in rows if row.gain and row.gain.interval for end in row.gain.interval]
    return 1.05 * max([1e-4, *ends])
