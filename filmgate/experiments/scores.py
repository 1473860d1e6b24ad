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
from filmgate.metrics.resampling import Metric, Resampler, Scores, effective_groups
from filmgate.registry import Comparison, ModelCard
from filmgate.runs.manifests import Training
from filmgate.storage.documents import Document
from filmgate.tasks.judging import evaluators_for

SCORES = "validation.json"
REPLICATES, SEED = 400, 0
"""Part of the format: two trainings are paired by having had the same half-samples."""


class Resampled(BaseModel):
    """A metric that remembers its values on the half-samples."""

    value: float
    higher_is_better: bool
    videos: int
    values: list[float]

    def resample(self, weights: np.ndarray) -> np.ndarray:
        return np.array(self.values)


class ValidationScores(Document):
    split: str
    """A fingerprint of the videos that were scored, and of their true values."""
    groups: float
    metrics: dict[str, Resampled]

    @property
    def values(self) -> dict[str, float]:
        return {name: metric.value for name, metric in self.metrics.items()}

    @classmethod
    def of(cls, scores: Scores, videos: Videos) -> Self:
        resampler = Resampler(REPLICATES, SEED)

        def remembered(name: str, metric: Metric) -> Resampled:
            values = resampler.values(metric).tolist()
            return Resampled(
                value=metric.value, higher_is_better=metric.higher_is_better, videos=scores.size(name), values=values
            )

        ordered = videos[np.argsort(videos.hash)]
        return cls(
            split=fingerprint(ordered.resampling_hash.tolist(), ordered.labels.to_pylist()),
            groups=effective_groups(videos.group),
            metrics={name: remembered(name, metric) for name, metric in scores.finite().metrics.items()},
        )

    def gains_over(self, other: Self) -> list[Comparison]:
        """On each metric that both have, with the gate's paired interval."""
        if self.split != other.split:
            raise InputError("These two were validated on different videos, so they cannot be compared")
        resampler, found = Resampler(REPLICATES, SEED, self.groups), []
        for name in (name for name in self.metrics if name in other.metrics):
            videos = self.metrics[name].videos
            ours, theirs, gain = resampler.compare(self.metrics[name], other.metrics[name], videos)
            found.append(Comparison(name=name, videos=videos, candidate=ours, champion=theirs, gain=gain))
        return found


def score_validate_split(workdir: str, job: Job, training: Training) -> ValidationScores:
    """It imports Keras. The job's own paths are not used, since the work folder may have moved."""
    from filmgate.models import load_model
    from filmgate.tasks.scorer import KerasScorer

    dataset, folder = job.dataset, storage.join(workdir, "datasets", job.dataset.fingerprint)
    if not storage.exists(folder):
        raise InputError(f"The data of {job.fingerprint} has been cleaned away. Give its config to `filmgate train`.")
    parts = replace(job.parts, root=storage.join(workdir, "parts"))
    data = DatasetReader(folder, parts, means_suffice=not training.architecture.reads_frames)
    phases = filter(None, (training.main, training.fine_tuning))
    scorer = KerasScorer(*(load_model(storage.join(workdir, "training", job.fingerprint, x.weights)) for x in phases))
    card = ModelCard(
        **{key: value for key, value in dataset if key in ModelCard.model_fields.keys() - {"format"}},
        architecture=training.architecture,
        parameters=training.parameters,
        fields=training.fields,
        records=RecordFormat(),
        vocabulary=Vocabulary.unnamed(len(dataset.class_counts)),  # names only make slices, which are not kept
    )
    videos = data.videos("validate").sample(job.config.validation_videos)
    evaluators = evaluators_for(training.fields, data, videos)
    return ValidationScores.of(
        Scores.together([each.scores(each.evaluate([scorer])[0], scorer, card) for each in evaluators]), videos
    )
