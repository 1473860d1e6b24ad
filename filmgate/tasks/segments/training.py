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

KNOWN_RATINGS = 0.98
"""Ratings that a model ranks this well before fine-tuning only repeat what the video labels taught it."""


class SegmentTraining(TaskTraining[SegmentTask]):
    signatures: ClassVar = {SIGNATURE: SegmentSignature()}

    def fine_tuning(
        self, config: TrainConfig, data: DatasetReader, train: Videos, trained: Scorer, evaluate: Evaluate
    ) -> FineTuning | None:
        if not config.segment_epochs:
            return None
        rated = data.ratings.rated(train)
        results = [evaluate(SegmentEvaluator(data, rated, whole), [trained])[0] for whole in (False, True)]
        if (fit := results[0].metrics()["segment_map"]) > KNOWN_RATINGS:
            warn(f"the model already has a segment_map of {fit:.3f} on its training ratings, so they can teach little")
        local, context = (logit(np.clip(each.rated.score, 1e-7, 1 - 1e-7)).astype(np.float32) for each in results)
        rating, segments = data.ratings.of(rated)[0].score, data.ratings.as_videos(rated)
        segments = replace(segments, fields=segments.fields | {CONTEXT: context, RATING: rating})
        mix = _best_mix(np.stack([local, context, np.ones_like(local)], axis=1), rating)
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


def _targets(segments: Videos) -> Batch:
    return {LABELS: segments.label_ids(1), **{name: segments.fields[name] for name in (CONTEXT, RATING)}}


def _best_mix(terms: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """SegmentModel's a, b and c by logistic regression, drawn towards the segment's own logit where ratings are few."""
    unmixed = np.array([1.0, 0, 0])

    def cost(mix: np.ndarray) -> float:
        logits = terms @ mix
        return float((np.logaddexp(0, logits) - ratings * logits).sum() + np.square(mix - unmixed).sum()) / len(terms)

    return minimize(cost, unmixed).x
