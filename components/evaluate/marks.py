"""Each kind of exam's results as the gate compares them, and as a model that knows nothing would have them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch

import numpy as np

from filmgate.components.evaluate.event_measures import ConstantScorer, FromCounts
from filmgate.components.evaluate.segment_measures import segment_metrics
from filmgate.data.video import BUCKETS, bucket_of
from filmgate.metrics.bucketed import AveragePrecision, FromMeans
from filmgate.metrics.precision import best_first
from filmgate.metrics.resampling import Metric
from filmgate.metrics.scores import Scores, label_scores
from filmgate.runtime.manifests import Dataset
from filmgate.tasks import (
    Evaluator,
    EventEvaluator,
    EventResults,
    LabelResults,
    Results,
    SegmentResults,
    ValueEvaluator,
    ValueResults,
)
from filmgate.tasks.labels.slices import Slice
from filmgate.tasks.values.metrics import FORMULAS, Means, ValuePredictions

_LOWER_IS_BETTER = ("mse", "mae", "error")


@singledispatch
def card_of(results: Results, slices: Sequence[Slice] = ()) -> Scores:
    raise NotImplementedError(type(results))


@singledispatch
def baseline_of(results: Results, evaluator: Evaluator, dataset: Dataset) -> Results:
    """The results of giving every video the same answer, the one that is usual in the train split."""
    raise NotImplementedError(type(results))


@card_of.register
def _(results: LabelResults, slices: Sequence[Slice] = ()) -> Scores:
    return label_scores(results.ranking, results.hashes, slices)


@baseline_of.register
def _(results: LabelResults, evaluator: Evaluator, dataset: Dataset) -> Results:
    return replace(results, ranking=results.ranking.with_constant(dataset.class_counts))


@card_of.register
def _(results: SegmentResults, slices: Sequence[Slice] = ()) -> Scores:
    return Scores(len(np.unique(results.hashes)), segment_metrics(results.rated, results.hashes))


@baseline_of.register
def _(results: SegmentResults, evaluator: Evaluator, dataset: Dataset) -> Results:
    scores = np.array(dataset.class_counts, np.float32)[results.rated.label]
    return replace(results, rated=replace(results.rated, score=scores))


@card_of.register
def _(results: ValueResults, slices: Sequence[Slice] = ()) -> Scores:
    cards = []
    for name, answers in results.answers.items():
        if len(answers.truth):
            metrics = _value_measures(answers, bucket_of(results.hashes[name]))
            cards.append(Scores(len(answers.truth), {f"{name}/{key}": each for key, each in metrics.items()}))
    return Scores.together(cards)


@baseline_of.register
def _(results: ValueResults, evaluator: Evaluator, dataset: Dataset) -> Results:
    assert isinstance(evaluator, ValueEvaluator)
    outputs = {}
    for name in results.answers:
        summary = evaluator.fields.summaries[name]
        usual = np.zeros(len(summary.categories), np.float32) if summary.categories else np.float32(summary.mean)
        outputs[name] = np.broadcast_to(usual, (len(evaluator.videos), *usual.shape))
    return ValueResults.of(list(outputs), evaluator.fields, outputs, evaluator.videos)


@card_of.register
def _(results: EventResults, slices: Sequence[Slice] = ()) -> Scores:
    formulas = results.formulas.items()
    return Scores(results.videos, {f"{results.task}/{key}": FromCounts(results.counts, f) for key, f in formulas})


@baseline_of.register
def _(results: EventResults, evaluator: Evaluator, dataset: Dataset) -> Results:
    assert isinstance(evaluator, EventEvaluator)
    return evaluator.evaluate([ConstantScorer(evaluator.fields)])[0]


def _value_measures(answers: ValuePredictions, buckets: np.ndarray) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {}
    if answers.type == "binary":
        order, true = best_first(answers.predicted), answers.truth > 0
        ranked, positives = (
            (answers.predicted[order], true[order], buckets[order]),
            np.bincount(buckets[true], minlength=BUCKETS),
        )
        metrics["ap"] = AveragePrecision(*ranked, np.zeros(1, np.intp), positives[None], bins=512)
    terms = answers.terms()
    for name, formula in FORMULAS[answers.type].items():
        metrics[name] = FromMeans(terms, buckets, _bias if name == "error" else formula, name not in _LOWER_IS_BETTER)
    return metrics


def _bias(means: Means) -> np.ndarray:
    """A signed error has no better direction, so the gate compares its size."""
    return np.abs(means["error"])
