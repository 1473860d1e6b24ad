"""What is each video's number, truth or category? A video that lacks one is not asked for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from filmgate.data.field_types import present
from filmgate.data.fields import Fields, VideoBatch
from filmgate.data.store.index import Videos
from filmgate.tasks.judging import Evaluator, Scorer
from filmgate.tasks.values.metrics import ValuePredictions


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
            results.hashes[name] = videos.hash[known]
        return results

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = parts[0].answers
        answers = {name: ValuePredictions.concatenate([part.answers[name] for part in parts]) for name in names}
        return cls(answers, {name: np.concatenate([part.hashes[name] for part in parts]) for name in names})

    def metrics(self) -> dict[str, float]:
        answered = {name: answers.metrics() for name, answers in self.answers.items() if len(answers.truth)}
        return {f"{name}/{metric}": value for name, metrics in answered.items() for metric, value in metrics.items()}


@dataclass(frozen=True)
class ValueEvaluator(Evaluator[ValueResults]):
    fields: Fields

    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> ValueResults:
        return ValueResults.of(list(self.fields.values), scorer.fields, scorer.outputs(clips), batch)
