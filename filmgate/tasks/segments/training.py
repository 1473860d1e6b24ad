"""The second phase: a copy of the video model learns from rated segments, with the whole video as context."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from filmgate.base.console import counted, warn
from filmgate.config import LABELS, TrainConfig
from filmgate.data.feed import Batch, Sampler, VideoExamples, with_fields
from filmgate.data.store import DatasetReader, Videos
from filmgate.models.segments import CONTEXT, RATING, SegmentModel
from filmgate.tasks.judging import Scorer
from filmgate.tasks.segments import SIGNATURE, SegmentTask
from filmgate.tasks.segments.judging import SegmentEvaluator
from filmgate.tasks.segments.signature import SegmentSignature
from filmgate.tasks.training import Evaluate, FineTuning, TaskTraining

ALREADY_LEARNED_MAP = 0.98
"""Ratings that a model ranks this well before fine-tuning only repeat what the video labels taught it."""


class SegmentTraining(TaskTraining[SegmentTask]):
    """Adds the signature for segments to the export, and fine-tunes if `train.segment_epochs` asks for it."""

    signatures: ClassVar = {SIGNATURE: SegmentSignature()}

    def fine_tuning(
        self, config: TrainConfig, data: DatasetReader, train: Videos, trained: Scorer, evaluate: Evaluate
    ) -> FineTuning | None:
        if not config.segment_epochs:
            return None
        rated = data.ratings.rated(train)
        (by_segment,) = evaluate(SegmentEvaluator(data, rated), [trained])
        (by_video,) = evaluate(SegmentEvaluator(data, rated, whole_video=True), [trained])
        train_map = by_segment.metrics()["segment_map"]
        if train_map > ALREADY_LEARNED_MAP:
            warn(
                f"the model already has a segment_map of {train_map:.3f} on its training ratings, "
                "so they can teach little"
            )

        segment_logits = _logits(by_segment.rated.score)
        video_logits = _logits(by_video.rated.score)
        ratings, _ = data.ratings.of(rated)
        mix = _best_mix(segment_logits, video_logits, ratings.score)

        segments = data.ratings.as_videos(rated)
        segments = replace(segments, fields=segments.fields | {CONTEXT: video_logits, RATING: ratings.score})
        sampler = with_fields(Sampler(int(segments.frames.max()), "run"), self.task.fields, [_targets])
        validate = data.ratings.rated(data.videos("validate")).sample(config.validation_videos)
        return FineTuning(
            description=f"fine-tuning on {counted(len(segments), 'segment rating')}",
            examples=VideoExamples(data.frames, segments, sampler),
            epochs=config.segment_epochs,
            learning_rate=config.segment_learning_rate,
            wrap=lambda model: SegmentModel(model, mix),
            evaluator=SegmentEvaluator(data, validate),
            metric="segment_map",
            loss="segment_loss",
        )


def _logits(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, 1e-7, 1 - 1e-7)).astype(np.float32)


def _targets(segments: Videos) -> Batch:
    return {LABELS: segments.label_ids(1), CONTEXT: segments.fields[CONTEXT], RATING: segments.fields[RATING]}


def _best_mix(segment_logits: np.ndarray, video_logits: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """The a, b and c of `SegmentModel`'s a × segment logit + b × video logit + c, by logistic regression.

    Where ratings are few, they are drawn towards the segment's own logit.
    """
    terms = np.stack([segment_logits, video_logits, np.ones_like(segment_logits)], axis=1)
    unmixed = np.array([1.0, 0, 0])

    def loss(mix: np.ndarray) -> float:
        logits = terms @ mix
        cross_entropy = (np.logaddexp(0, logits) - ratings * logits).sum()
        penalty = np.square(mix - unmixed).sum()
        return float(cross_entropy + penalty) / len(terms)

    return minimize(loss, unmixed).x
