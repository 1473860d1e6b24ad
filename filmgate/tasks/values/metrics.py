"""Metrics of outputs that have one value a video."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from filmgate.metrics.precision import RankedHits, best_first

Means = Mapping[str, np.ndarray]


def _r2(means: Means) -> np.ndarray:
    variance = np.asarray(means["centred_square"] - means["centred"] ** 2)
    return 1 - np.divide(means["square"], variance, out=np.ones_like(variance), where=variance > 0)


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
        # The more frequent of two equal categories comes first.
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


def log_loss(probabilities: np.ndarray) -> np.ndarray:
    """−log p, kept finite where float32 has rounded p to 0."""
    return -np.log(np.maximum(probabilities, 1e-7))
