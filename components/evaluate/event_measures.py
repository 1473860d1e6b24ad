"""Event tasks as the gate compares them, and the model that knows nothing of a video."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from filmgate.data.fields import Fields, VideoBatch
from filmgate.tasks.events.decoding import displacement_of
from filmgate.tasks.events.judging import Formula

_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class FromCounts:
    """A `Metric` that is a formula of counts [buckets, cells] summed over the videos."""

    counts: sparse.csr_array
    formula: Formula
    higher_is_better: bool = True

    @cached_property
    def value(self) -> float:
        return float(self.formula(self.counts.sum(axis=0)[None])[0])

    def resample(self, weights: np.ndarray) -> np.ndarray:
        rows = max(1, _CELLS_AT_ONCE // self.counts.shape[1])
        pieces = (weights[at : at + rows].astype(np.float64) for at in range(0, len(weights), rows))
        return np.concatenate([self.formula(np.ascontiguousarray(piece @ self.counts)) for piece in pieces])


@dataclass(frozen=True)
class ConstantScorer:
    """A `Scorer` that gives every frame the same answer, most of all the train split's commonest class."""

    fields: Fields

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        outputs = {}
        for name in self.fields.events:
            commonest = self.fields.summaries[name].categories[0]
            usual = np.array([0.6 if each == commonest else 0.5 for each in self.fields.classes(name)], np.float32)
            outputs[name] = np.broadcast_to(usual, (*clips.frames.shape[:2], len(usual)))
            outputs[displacement_of(name)] = np.zeros_like(outputs[name])
        return outputs

    def segment_scores(self, clips: VideoBatch, segments: np.ndarray) -> np.ndarray:
        raise TypeError("a model of events has no label head")
