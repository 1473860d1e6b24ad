"""A training's results on the validate split, in a form from which any two can be compared without the models."""

from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import BaseModel

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.base.fingerprints import fingerprint
from filmgate.components.train.worker import Job
from filmgate.config import RecordFormat
from filmgate.data.store import DatasetReader, Videos
from filmgate.data.vocabulary import Vocabulary
from filmgate.metrics.resampling import Resampler, Scores, effective_groups
from filmgate.registry import Comparison, ModelCard
from filmgate.runs.manifests import Training
from filmgate.storage.documents import Document
from filmgate.tasks.judging import evaluators_for

SCORES = "validation.json"
# These two are part of the format: two trainings are paired by having had the same half-samples.
REPLICATES = 400
SEED = 0


class Resampled(BaseModel):
    """A `Metric` that stores its values on the half-samples of the videos, in place of computing them."""

    value: float
    higher_is_better: bool
    videos: int
    values: list[float]

    def resample(self, weights: np.ndarray) -> np.ndarray:
        """The stored values, [REPLICATES]. `weights` must be the half-samples that they were computed on."""
        return np.array(self.values)


class ValidationScores(Document):
    """A training's metrics on the validate split. `groups` is the effective number of independent videos."""

    split: str
    """A fingerprint of the videos that were scored, and of their true values."""
    groups: float
    metrics: dict[str, Resampled]

    @property
    def values(self) -> dict[str, float]:
        """Each metric's value on the whole split, by name."""
        return {name: metric.value for name, metric in self.metrics.items()}

    @classmethod
    def of(cls, scores: Scores, videos: Videos) -> Self:
        """Resamples the finite metrics that a model scored on `videos`."""
        resampler = Resampler(REPLICATES, SEED)
        metrics = {}
        for name, metric in scores.finite().metrics.items():
            metrics[name] = Resampled(
                value=metric.value,
                higher_is_better=metric.higher_is_better,
                videos=scores.size(name),
                values=resampler.values(metric).tolist(),
            )
        ordered = videos[np.argsort(videos.hash)]
        return cls(
            split=fingerprint(ordered.resampling_hash.tolist(), ordered.labels.to_pylist()),
            groups=effective_groups(videos.group),
            metrics=metrics,
        )

    def gains_over(self, other: Self) -> list[Comparison]:
        """This training's gain over `other` on each metric that both have, with the gate's paired interval."""
        if self.split != other.split:
            raise InputError("These two were validated on different videos, so they cannot be compared")
        resampler = Resampler(REPLICATES, SEED, self.groups)
        comparisons = []
        for name, metric in self.metrics.items():
            if name not in other.metrics:
                continue
            candidate, champion, gain = resampler.compare(metric, other.metrics[name], metric.videos)
            comparisons.append(
                Comparison(name=name, videos=metric.videos, candidate=candidate, champion=champion, gain=gain)
            )
        return comparisons


def score_validate_split(workdir: str, job: Job, training: Training) -> ValidationScores:
    """Loads a training's model, which imports Keras, and scores it on the validate split.

    The job's own paths are not used, since the work folder may have moved.
    """
    from filmgate.models import load_model
    from filmgate.tasks.scorer import KerasScorer

    dataset_folder = storage.join(workdir, "datasets", job.dataset.fingerprint)
    if not storage.exists(dataset_folder):
        raise InputError(f"The data of {job.fingerprint} has been cleaned away. Give its config to `filmgate train`.")
    parts = replace(job.parts, root=storage.join(workdir, "parts"))
    data = DatasetReader(dataset_folder, parts, means_suffice=not training.architecture.reads_frames)
    videos = data.videos("validate").sample(job.config.validation_videos)

    training_folder = storage.join(workdir, "training", job.fingerprint)
    phases = [phase for phase in (training.main, training.fine_tuning) if phase]
    models = [load_model(storage.join(training_folder, phase.weights)) for phase in phases]
    scorer = KerasScorer(*models)
    card = _model_card(job, training)

    scores = []
    for evaluator in evaluators_for(training.fields, data, videos):
        (results,) = evaluator.evaluate([scorer])
        scores.append(evaluator.scores(results, scorer, card))
    return ValidationScores.of(Scores.together(scores), videos)


def _model_card(job: Job, training: Training) -> ModelCard:
    """As much of a card as the evaluators need."""
    card_fields = ModelCard.model_fields.keys() - {"format"}
    from_dataset = {key: value for key, value in job.dataset if key in card_fields}
    return ModelCard(
        **from_dataset,
        architecture=training.architecture,
        parameters=training.parameters,
        fields=training.fields,
        records=RecordFormat(),
        vocabulary=Vocabulary.unnamed(len(job.dataset.class_counts)),  # names only make slices, which are not kept
    )
