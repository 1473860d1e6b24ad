"""Held-out videos put to a model. Validation and the gate set the same exams."""

from filmgate.config.fields import LABELS
from filmgate.data.field_types import present
from filmgate.data.fields import Fields
from filmgate.data.store.index import Videos
from filmgate.data.store.ratings import Ratings
from filmgate.data.store.reader import Store
from filmgate.tasks.events.judging import EVENT_EXAMS, EventEvaluator, EventResults
from filmgate.tasks.judging import Evaluator, Results, Scorer
from filmgate.tasks.labels.judging import LabelEvaluator, LabelResults
from filmgate.tasks.segments.judging import SegmentEvaluator, SegmentResults, WholeVideo
from filmgate.tasks.values.judging import ValueEvaluator, ValueResults

__all__ = [
    "Evaluator",
    "EventEvaluator",
    "EventResults",
    "LabelEvaluator",
    "LabelResults",
    "Results",
    "Scorer",
    "SegmentEvaluator",
    "SegmentResults",
    "ValueEvaluator",
    "ValueResults",
    "WholeVideo",
    "exams_for",
]


def evaluators_for(
    fields: Fields, videos: Videos, ratings: Ratings, frames: Store, quickest: Store | None = None
) -> list[Evaluator]:
    """The exams that a model's outputs call for. `quickest` may hold mean frames, if those are all that it reads."""
    evaluators: list[Evaluator] = []
    if LABELS in fields.outputs:
        evaluators += [
            LabelEvaluator(quickest or frames, videos),
            SegmentEvaluator(frames, ratings.rated(videos), ratings),
        ]
    if fields.values:
        evaluators.append(ValueEvaluator(quickest or frames, videos, fields))
    for name, task in fields.events.items():
        evaluators.append(EVENT_EXAMS[task.type](frames, videos[present(videos.fields[name])], fields, name))
    return [evaluator for evaluator in evaluators if len(evaluator.videos)]
