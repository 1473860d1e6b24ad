"""Is each rated class in its segment?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from filmgate.data.fields import Fields, VideoBatch
from filmgate.data.store.index import Videos
from filmgate.data.store.ratings import Ratings
from filmgate.tasks.judging import Evaluator, Scorer
from filmgate.tasks.segments.metrics import RatedScores
from filmgate.tasks.values.metrics import log_loss


@dataclass(frozen=True)
class SegmentResults:
    rated: RatedScores
    hashes: np.ndarray
    """The id hash of each row's video."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(RatedScores.concatenate([part.rated for part in parts]), np.concatenate([x.hashes for x in parts]))

    @property
    def loss(self) -> float:
        right = np.where(self.rated.positive, self.rated.score, 1 - self.rated.score)
        return float(log_loss(right).sum(dtype=np.float64))

    def metrics(self) -> dict[str, float]:
        metrics = self.rated.metrics()
        return {"segment_loss": self.loss / len(self.rated)} | {k: metrics[k] for k in ("segment_map", "segment_gap")}


@dataclass(frozen=True)
class SegmentEvaluator(Evaluator[SegmentResults]):
    """Each of its videos has ratings."""

    ratings: Ratings

    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> SegmentResults:
        ratings, owner = self.ratings.of(batch)
        places = np.stack([owner, ratings.start, ratings.length], axis=1)
        segments, segment = np.unique(places, axis=0, return_inverse=True)
        scores = scorer.segment_scores(clips, segments)[segment, ratings.label]
        names = ratings.hash + ratings.start.astype(np.uint64)
        return SegmentResults(RatedScores(names, ratings.label, scores, ratings.score > 0.5), ratings.hash)


@dataclass(frozen=True)
class WholeVideo:
    """Gives every segment its video's scores, which is what a model of segments has to beat."""

    scorer: Scorer

    @property
    def fields(self) -> Fields:
        return self.scorer.fields

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        return self.scorer.outputs(clips)

    def segment_scores(self, clips: VideoBatch, segments: np.ndarray) -> np.ndarray:
        return self.outputs(clips)["scores"][segments[:, 0]]
