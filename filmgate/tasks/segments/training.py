"""The second phase: a copy of the video model learns from rated segments, with the whole video as context."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from keras import ops
from scipy.optimize import minimize
from scipy.special import logit

from filmgate.components.train.engines.engine import Engine
from filmgate.components.train.objective import Objective
from filmgate.components.train.validation import evaluate_on_workers
from filmgate.config.fields import LABELS
from filmgate.data.feed import Batch, Sample, Sampler, with_fields
from filmgate.data.fields import Fields
from filmgate.data.store.index import Videos
from filmgate.data.store.reader import Store
from filmgate.models.model import INPUTS
from filmgate.models.padding import Tensor
from filmgate.tasks import Scorer, SegmentEvaluator, WholeVideo

# No declared field can have these names.
_CONTEXT, _RATING = "_context", "_rating"


@dataclass(frozen=True)
class RatingObjective(Objective):
    """Cross-entropy on the rated pair alone. An unrated class is unknown, not absent."""

    def fit_loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        inputs = {name: batch[name] for name in INPUTS if name in batch} | {"context": batch[_CONTEXT][:, None]}
        rated = self.model.local.heads[LABELS].targets(batch)["truth"]
        logits = ops.sum(self.model(inputs, training=True) * rated, axis=-1)
        return ops.mean(ops.softplus(logits) - batch[_RATING] * logits)


def rating_sampler(examples: Videos, fields: Fields) -> Sample:
    frames = with_fields(Sampler(int(examples.frames.max()), "run"), fields)

    def sample(store: Store, videos: Videos, rng: np.random.Generator) -> Batch:
        return frames(store, videos, rng) | {name: videos.fields[name] for name in (_CONTEXT, _RATING)}

    return sample


def prepare(engine: Engine, evaluator: SegmentEvaluator, video_model: Scorer) -> tuple[Videos, np.ndarray]:
    """Each rating as a training example, and the mix of segment and context that fits them best as they are."""
    results = evaluate_on_workers(engine, evaluator, [video_model, WholeVideo(video_model)])
    local, context = (logit(np.clip(each.rated.score, 1e-7, 1 - 1e-7)).astype(np.float32) for each in results)
    rating = evaluator.ratings.of(evaluator.videos)[0].score
    examples = evaluator.ratings.as_videos(evaluator.videos)
    examples = replace(examples, fields=examples.fields | {_CONTEXT: context, _RATING: rating})
    return examples, _best_mix(np.stack([local, context, np.ones_like(local)], axis=1), rating)


def _best_mix(terms: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """Logistic regression, drawn towards the segment's own logit where ratings are few."""
    unmixed = np.array([1.0, 0, 0])

    def cost(mix: np.ndarray) -> float:
        logits = terms @ mix
        return float((np.logaddexp(0, logits) - ratings * logits).sum() + np.square(mix - unmixed).sum()) / len(terms)

    return minimize(cost, unmixed).x
