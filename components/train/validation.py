"""Scores the validate split after each epoch, each worker taking a share."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from components.train.engines.engine import Engine
from filmgate.exams import LabelExam, Scorer, SegmentExam, share_of
from filmgate.manifests import Epoch


def mark_together(engine: Engine, exam: LabelExam | SegmentExam, scorers: Sequence[Scorer]) -> list[Any]:
    """`exam.mark`, with the videos shared among the workers. Every worker gets the whole result."""
    own = replace(exam, videos=share_of(exam.videos, engine.cluster.index, engine.cluster.size)).mark(scorers)
    shares = [pickle.loads(message) for message in engine.exchange(pickle.dumps(own))]
    return [type(parts[0]).concatenate(parts) for parts in zip(*shares, strict=True)]


@dataclass(frozen=True)
class Validator:
    engine: Engine
    model: keras.Model
    """A float32 copy of the model in training, outside any distribution, so workers need not keep in step."""
    scorer: Scorer
    exams: Sequence[LabelExam | SegmentExam]

    def __call__(self, weights: Sequence[np.ndarray]) -> dict[str, float]:
        """The first exam's loss and main metric, then the rest. Exams with no videos are left out."""
        self.model.set_weights(weights)
        results = [mark_together(self.engine, exam, [self.scorer])[0] for exam in self.exams if len(exam.videos)]
        return {name: value for result in results for name, value in result.metrics().items()}

    @staticmethod
    def rank(epoch: Epoch) -> tuple[float, ...]:
        """Higher is better: the main metric, then the loss. With nothing to validate on, the later epoch."""
        if not epoch.validation:
            return (epoch.epoch,)
        loss, metric, *_ = epoch.validation.values()
        return metric, -loss
