"""Scores each value output on the videos that have a true value for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from markupsafe import Markup

from filmgate.config import SPLITS
from filmgate.data import BUCKETS, Fields, VideoBatch, bucket_of, present
from filmgate.data.store import Videos
from filmgate.metrics.bucketed import POOLED_BINS, AveragePrecision, FromMeans, Means
from filmgate.metrics.precision import RankedHits, best_first, log_loss
from filmgate.metrics.resampling import Metric, Scores
from filmgate.metrics.thresholds import Pairs, fit_thresholds
from filmgate.registry import ModelCard, StoredModel
from filmgate.registry.thresholds import OutputThresholds
from filmgate.tasks.judging import Evaluator, Review, Scorer, Thumbnails
from filmgate.tasks.values import ValueTask

SPLIT_VIDEOS = 10_000


def _r2(means: Means) -> np.ndarray:
    variance = np.asarray(means["centred_square"] - means["centred"] ** 2)
    return 1 - np.divide(means["square"], variance, out=np.ones_like(variance), where=variance > 0)


_LOWER_IS_BETTER = ("mse", "mae", "error")
FORMULAS: dict[str, dict[str, Callable[[Means], np.ndarray]]] = {
    "numerical": {
        "r2": _r2,
        "mse": lambda means: means["square"],
        "mae": lambda means: means["absolute"],
        "error": lambda means: means["error"],
    },
    "binary": {"accuracy": lambda means: means["right"]},
    "category": {"top_1": lambda means: means["first"], "top_5": lambda means: means["in_five"]},
}
"""Each metric from the means of `ValuePredictions.terms`, so that the gate can resample it. AP is no such metric."""


@dataclass(frozen=True)
class ValuePredictions:
    """One output on the videos that have a true value for it.

    For a category, `truth` is the true one's place in the model's ranking (infinite if the model does not know
    it), and `predicted` its probability.
    """

    type: str
    truth: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of_categories(cls, ids: np.ndarray, probabilities: np.ndarray) -> Self:
        own = np.take_along_axis(probabilities, ids[:, None], axis=1)
        # Of two equal categories, the lower id comes first.
        ahead = (probabilities > own) | ((probabilities == own) & (np.arange(probabilities.shape[1]) < ids[:, None]))
        return cls("category", np.where(ids < 0, np.inf, ahead.sum(axis=1)), own[:, 0] * (ids >= 0))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        truth, predicted = zip(*((part.truth, part.predicted) for part in parts), strict=True)
        return cls(parts[0].type, np.concatenate(truth), np.concatenate(predicted))

    def terms(self) -> dict[str, np.ndarray]:
        """Numbers for each video, `loss` among them."""
        truth, predicted = self.truth.astype(np.float64), self.predicted.astype(np.float64)
        if self.type == "numerical":
            error, centred = truth - predicted, truth - truth.mean()
            errors = {"loss": error**2, "square": error**2, "absolute": np.abs(error), "error": error}
            return errors | {"centred": centred, "centred_square": centred**2}
        if self.type == "binary":
            return {
                "loss": log_loss(np.where(truth > 0, predicted, 1 - predicted)),
                "right": (predicted > 0.5) == truth,
            }
        return {"loss": log_loss(predicted), "first": truth < 1, "in_five": truth < 5}

    def metrics(self) -> dict[str, float]:
        means = {name: values.mean() for name, values in self.terms().items()}
        metrics = {"loss": means["loss"]} | {name: formula(means) for name, formula in FORMULAS[self.type].items()}
        if self.type == "binary":
            order = best_first(self.predicted)
            metrics["ap"] = RankedHits.of(self.predicted[order], self.truth[order] > 0).precision.sum() / max(
                1, self.truth.sum()
            )
        return {name: float(value) for name, value in metrics.items()}


def value_metrics(answers: ValuePredictions, buckets: np.ndarray) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {}
    if answers.type == "binary":
        order, true = best_first(answers.predicted), answers.truth > 0
        ranked, positives = (
            (answers.predicted[order], true[order], buckets[order]),
            np.bincount(buckets[true], minlength=BUCKETS),
        )
        metrics["ap"] = AveragePrecision(*ranked, np.zeros(1, np.intp), positives[None], POOLED_BINS)
    terms = answers.terms()
    for name, formula in FORMULAS[answers.type].items():
        metrics[name] = FromMeans(terms, buckets, _bias if name == "error" else formula, name not in _LOWER_IS_BETTER)
    return metrics


def _bias(means: Means) -> np.ndarray:
    """A signed error has no better direction, so the gate compares its size."""
    return np.abs(means["error"])


@dataclass(frozen=True)
class ValueResults:
    answers: dict[str, ValuePredictions]
    hashes: dict[str, np.ndarray]

    @classmethod
    def of(cls, names: Sequence[str], model: Fields, outputs: dict[str, np.ndarray], videos: Videos) -> Self:
        results = cls({}, {})
        for name in names:
            known, kind = present(videos.fields[name]), model.outputs[name].type
            truth, predicted = videos.fields[name][known], outputs[name][known]
            if kind == "category":
                # Each model has its own list of categories, so they are matched by name.
                results.answers[name] = ValuePredictions.of_categories(model.summaries[name].ids(truth), predicted)
            else:
                results.answers[name] = ValuePredictions(kind, truth, predicted)
            results.hashes[name] = videos.resampling_hash[known]
        return results

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = parts[0].answers
        answers = {name: ValuePredictions.concatenate([part.answers[name] for part in parts]) for name in names}
        return cls(answers, {name: np.concatenate([part.hashes[name] for part in parts]) for name in names})

    def metrics(self) -> dict[str, float]:
        answered = {name: answers.metrics() for name, answers in self.answers.items() if len(answers.truth)}
        return {f"{name}/{metric}": value for name, metrics in answered.items() for metric, value in metrics.items()}

    def scores(self) -> Scores:
        each = {
            name: value_metrics(x, bucket_of(self.hashes[name])) for name, x in self.answers.items() if len(x.truth)
        }
        return Scores.together([Scores.of_output(name, len(self.hashes[name]), each[name]) for name in each])


@dataclass(frozen=True)
class ValueEvaluator(Evaluator[ValueResults]):
    task: ValueTask

    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> ValueResults:
        return ValueResults.of(list(self.task.outputs), scorer.fields, scorer.outputs(clips), self._counted(batch))

    def scores(self, results: ValueResults, scorer: Scorer, card: ModelCard) -> Scores:
        return results.scores()

    def baseline(self, results: ValueResults, card: ModelCard) -> Scores:
        outputs = {}
        for name in self.task.outputs:
            summary = card.fields.summaries[name]
            usual = np.zeros(len(summary.categories), np.float32) if summary.categories else np.float32(summary.mean)
            outputs[name] = np.broadcast_to(usual, (len(self.videos), *usual.shape))
        return ValueResults.of(list(self.task.outputs), card.fields, outputs, self._counted(self.videos)).scores()

    def _counted(self, videos: Videos) -> Videos:
        """The videos, with a gap in place of any category that does not count."""
        fields = dict(videos.fields)
        for name in self.classes.keys() & self.task.outputs:
            counts = np.isin(self.task.fields.summaries[name].ids(fields[name]), self.classes[name])
            fields[name] = np.where(counts, fields[name], "").astype(object)
        return replace(videos, fields=fields)

    def report(self, results: Sequence[ValueResults], candidate: Scorer, card: ModelCard) -> Markup:
        from filmgate.tasks.report import render

        samples = {split: replace(self, videos=self.data.videos(split).sample(SPLIT_VIDEOS)) for split in SPLITS[:2]}
        found = {split: each.evaluate([candidate])[0] for split, each in samples.items()} | {"test": results[0]}
        return render(__package__, "splits.html", statistics={split: each.metrics() for split, each in found.items()})

    def review(
        self, results: Sequence[ValueResults], candidate: Scorer, model: StoredModel, thumbnails: Thumbnails
    ) -> Review:
        from filmgate.tasks.values.review import value_review

        return value_review(self, results, candidate, thumbnails)

    def thresholds(self, scorer: Scorer, precision: float | None) -> dict[str, OutputThresholds]:
        names, fitted = [name for name, each in self.task.outputs.items() if each.type == "binary"], {}
        answers = self.evaluate([scorer])[0].answers if names else {}
        for name in names:
            truth, scores = answers[name].truth.astype(float), np.nan_to_num(answers[name].predicted)
            pairs = Pairs(np.zeros(len(truth), int), scores, truth, np.ones_like(truth), truth.sum(keepdims=True))
            if (found := fit_thresholds(pairs, precision)) is not None:
                fitted[name] = OutputThresholds(thresholds=found.tolist())
        return fitted
