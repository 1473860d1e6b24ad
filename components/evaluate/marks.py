"""Each kind of exam's results as the gate compares them, and as a model that knows nothing would have them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch

import numpy as np

from filmgate.components.evaluate.event_measures import OfCounts, Unvarying
from filmgate.components.evaluate.segment_measures import segment_measures
from filmgate.data.video import BUCKETS, bucket_of
from filmgate.metrics.bucketed import AveragePrecision, OfMeans
from filmgate.metrics.precision import best_first
from filmgate.metrics.resampling import Measure
from filmgate.metrics.scores import Scorecard, scorecard
from filmgate.runtime.manifests import Dataset
from filmgate.tasks import EventExam, EventResults, Exam, LabelResults, Results, SegmentResults, ValueExam, ValueResults
from filmgate.tasks.labels.slices import Slice
from filmgate.tasks.values.metrics import FORMULAS, Answers, Means

_LOWER_IS_BETTER = ("mse", "mae", "error")


@singledispatch
def card_of(results: Results, slices: Sequence[Slice] = ()) -> Scorecard:
    raise NotImplementedError(type(results))


@singledispatch
def baseline_of(results: Results, exam: Exam, dataset: Dataset) -> Results:
    """The results of giving every video the same answer, the one that is usual in the train split."""
    raise NotImplementedError(type(results))


@card_of.register
def _(results: LabelResults, slices: Sequence[Slice] = ()) -> Scorecard:
    return scorecard(results.ranking, results.hashes, slices)


@baseline_of.register
def _(results: LabelResults, exam: Exam, dataset: Dataset) -> Results:
    return replace(results, ranking=results.ranking.with_constant(dataset.class_counts))


@card_of.register
def _(results: SegmentResults, slices: Sequence[Slice] = ()) -> Scorecard:
    return Scorecard(len(np.unique(results.hashes)), segment_measures(results.rated, results.hashes))


@baseline_of.register
def _(results: SegmentResults, exam: Exam, dataset: Dataset) -> Results:
    scores = np.array(dataset.class_counts, np.float32)[results.rated.label]
    return replace(results, rated=replace(results.rated, score=scores))


@card_of.register
def _(results: ValueResults, slices: Sequence[Slice] = ()) -> Scorecard:
    cards = []
    for name, answers in results.answers.items():
        if len(answers.truth):
            measures = _value_measures(answers, bucket_of(results.hashes[name]))
            cards.append(Scorecard(len(answers.truth), {f"{name}/{key}": each for key, each in measures.items()}))
    return Scorecard.together(cards)


@baseline_of.register
def _(results: ValueResults, exam: Exam, dataset: Dataset) -> Results:
    assert isinstance(exam, ValueExam)
    outputs = {}
    for name in results.answers:
        summary = exam.fields.summaries[name]
        usual = np.zeros(len(summary.categories), np.float32) if summary.categories else np.float32(summary.mean)
        outputs[name] = np.broadcast_to(usual, (len(exam.videos), *usual.shape))
    return ValueResults.of(list(outputs), exam.fields, outputs, exam.videos)


@card_of.register
def _(results: EventResults, slices: Sequence[Slice] = ()) -> Scorecard:
    formulas = results.formulas.items()
    return Scorecard(results.videos, {f"{results.task}/{key}": OfCounts(results.counts, f) for key, f in formulas})


@baseline_of.register
def _(results: EventResults, exam: Exam, dataset: Dataset) -> Results:
    assert isinstance(exam, EventExam)
    return exam.mark([Unvarying(exam.fields)])[0]


def _value_measures(answers: Answers, buckets: np.ndarray) -> dict[str, Measure]:
    measures: dict[str, Measure] = {}
    if answers.type == "binary":
        order, true = best_first(answers.predicted), answers.truth > 0
        ranked, positives = (
            (answers.predicted[order], true[order], buckets[order]),
            np.bincount(buckets[true], minlength=BUCKETS),
        )
        measures["ap"] = AveragePrecision(*ranked, np.zeros(1, np.intp), positives[None], bins=512)
    terms = answers.terms()
    for name, formula in FORMULAS[answers.type].items():
        measures[name] = OfMeans(terms, buckets, _bias if name == "error" else formula, name not in _LOWER_IS_BETTER)
    return measures


def _bias(means: Means) -> np.ndarray:
    """A signed error has no better direction, so the gate compares its size."""
    return np.abs(means["error"])
