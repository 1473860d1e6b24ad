"""Scores a model on rated segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from markupsafe import Markup

from filmgate.config import LABELS
from filmgate.data import SEGMENT_FRAMES, VideoBatch
from filmgate.data.store import Store, Videos
from filmgate.metrics.precision import log_loss
from filmgate.metrics.resampling import Scores
from filmgate.registry import ModelCard
from filmgate.tasks.judging import Evaluator, Scorer
from filmgate.tasks.segments import SIGNATURE
from filmgate.tasks.segments.best import SUBMISSION_LIMIT, BestSegments
from filmgate.tasks.segments.metrics import RatedScores, segment_metrics


@dataclass(frozen=True)
class SegmentResults:
    rated: RatedScores
    hashes: np.ndarray
    """The resampling hash of each row's video."""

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
    """Scores the rated segments of videos that each have some."""

    whole_video: bool = False
    """Gives every segment its video's scores, which is what a model of segments has to beat."""

    @property
    def store(self) -> Store:
        return self.data.frames

    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> SegmentResults:
        ratings, owner = self.data.ratings.of(batch, self.classes.get(LABELS))
        if not len(ratings):
            return SegmentResults(RatedScores.concatenate([]), ratings.hash)
        places = np.stack([owner, ratings.start, ratings.length], axis=1)
        segments, segment = np.unique(places, axis=0, return_inverse=True)
        if self.whole_video:
            scores = scorer.outputs(clips)["scores"][owner, ratings.label]
        else:
            scores = segment_scores(scorer, clips, segments)[segment, ratings.label]
        names = ratings.hash + ratings.start.astype(np.uint64)
        return SegmentResults(
            RatedScores(names, ratings.label, scores, ratings.score > 0.5), batch.resampling_hash[owner]
        )

    def scores(self, results: SegmentResults, scorer: Scorer, card: ModelCard) -> Scores:
        return segment_metrics(self.within_cap(results.rated, scorer), results.hashes)

    def baseline(self, results: SegmentResults, card: ModelCard) -> Scores:
        usual = np.array(card.class_counts, np.float32)[results.rated.label]
        return segment_metrics(replace(results.rated, score=usual), results.hashes)

    def report(self, results: Sequence[SegmentResults], candidate: Scorer, card: ModelCard) -> Markup:
        from filmgate.tasks.segments.timelines import timeline_section

        return timeline_section(self.data, self.videos, candidate, card.vocabulary)

    def within_cap(self, rated: RatedScores, scorer: Scorer, cap: int = SUBMISSION_LIMIT) -> RatedScores:
        """Flags the rated pairs that are among their class's `cap` best windows of these videos, for MAP@100000."""
        if np.ceil(self.videos.frames / SEGMENT_FRAMES).sum() <= cap:
            return rated
        classes, column = np.unique(rated.label, return_inverse=True)
        with BestSegments(len(classes), cap) as best:
            for batch, clips in self.batches():
                best.add(segment_scores(scorer, clips, windows(batch.frames))[:, classes])
            # The same window's score may differ in its last bits from one batch shape to another.
            return replace(rated, submitted=rated.score >= best.cutoffs()[column] * np.float32(1 - 1e-6))


def segment_scores(scorer: Scorer, clips: VideoBatch, segments: np.ndarray) -> np.ndarray:
    """[segments, classes], where each of `segments` is (video, start, length)."""
    owners = segments[:, 0]
    counts = np.bincount(owners, minlength=len(clips.lengths))
    # The signature takes a padded row of segments for each video. `columns` has each segment's place in its row.
    order = np.argsort(owners, kind="stable")
    row_starts = np.cumsum(counts) - counts
    columns = np.empty(len(segments), int)
    columns[order] = np.arange(len(segments)) - row_starts[owners[order]]
    by_video = np.zeros((len(counts), counts.max(), 2), np.int32)
    by_video[owners, columns] = segments[:, 1:]
    return scorer.call(SIGNATURE, clips, segments=by_video)["scores"][owners, columns]


def windows(lengths: np.ndarray) -> np.ndarray:
    """(video, start, length) of the segments at 0, 5, 10, … of videos so long. The last of each may be short."""
    starts = np.arange(0, lengths.max(), SEGMENT_FRAMES)
    videos, places = np.nonzero(starts < lengths[:, None])
    return np.stack([videos, starts[places], np.minimum(lengths[videos] - starts[places], SEGMENT_FRAMES)], axis=1)
