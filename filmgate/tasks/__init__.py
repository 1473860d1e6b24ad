"""Held-out videos put to a model. Validation and the gate set the same exams."""

from filmgate.config.fields import LABELS
from filmgate.data.field_types import present
from filmgate.data.fields import Fields
from filmgate.data.store.index import Videos
from filmgate.data.store.ratings import Ratings
from filmgate.data.store.reader import Store
from filmgate.tasks.events.judging import EVENT_EXAMS, EventExam, EventResults
from filmgate.tasks.judging import Exam, Results, Scorer
from filmgate.tasks.labels.judging import LabelExam, LabelResults
from filmgate.tasks.segments.judging import SegmentExam, SegmentResults, WholeVideo
from filmgate.tasks.values.judging import ValueExam, ValueResults

__all__ = [
    "EventExam",
    "EventResults",
    "Exam",
    "LabelExam",
    "LabelResults",
    "Results",
    "Scorer",
    "SegmentExam",
    "SegmentResults",
    "ValueExam",
    "ValueResults",
    "WholeVideo",
    "exams_for",
]


def exams_for(
    fields: Fields, videos: Videos, ratings: Ratings, frames: Store, quickest: Store | None = None
) -> list[Exam]:
    """The exams that a model's outputs call for. `quickest` may hold mean frames, if those are all that it reads."""
    exams: list[Exam] = []
    if LABELS in fields.outputs:
        exams += [LabelExam(quickest or frames, videos), SegmentExam(frames, ratings.rated(videos), ratings)]
    if fields.values:
        exams.append(ValueExam(quickest or frames, videos, fields))
    for name, task in fields.events.items():
        exams.append(EVENT_EXAMS[task.type](frames, videos[present(videos.fields[name])], fields, name))
    return [exam for exam in exams if len(exam.videos)]
