"""Which classes does each video have?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from filmgate.data.fields import VideoBatch
from filmgate.data.store.index import Videos
from filmgate.metrics import Ranking
from filmgate.tasks.judging import Evaluator, Scorer
from filmgate.tasks.values.metrics import log_loss


@dataclass(frozen=True)
class LabelResults:
    ranking: Ranking
    loss: float
    """Summed over videos and classes."""
    hashes: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        ranking = Ranking.concatenate([part.ranking for part in parts])
        return cls(ranking, sum(part.loss for part in parts), np.concatenate([part.hashes for part in parts]))

    def metrics(self) -> dict[str, float]:
        return {"loss": self.loss / len(self.ranking), **self.ranking.metrics()}


@dataclass(frozen=True)
class LabelEvaluator(Evaluator[LabelResults]):
    top_k: int = 20

    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> LabelResults:
        scores, labels = scorer.outputs(clips)["scores"], batch.label_ids()
        right, (videos, places) = 1 - scores, np.nonzero(labels >= 0)
        right[videos, labels[videos, places]] = scores[videos, labels[videos, places]]
        loss = float(log_loss(right).sum(dtype=np.float64))
        return LabelResults(Ranking.of(scores, labels, self.top_k), loss, batch.hash)
