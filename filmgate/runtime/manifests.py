"""What each stage tells the next. They name work by fingerprint, so a work folder can be moved."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from filmgate import storage
from filmgate.config import Config
from filmgate.config.data import Role, Split
from filmgate.config.model import Architecture
from filmgate.data.fields import Fields, FieldSummary
from filmgate.data.layout import Layout
from filmgate.data.problems import Problem
from filmgate.data.sources.row_groups import RowGroup
from filmgate.data.sources.vocabulary import Vocabulary
from filmgate.data.store.reader import Parts
from filmgate.registry.verdict import Verdict
from filmgate.runtime.versioned import Document
from filmgate.storage.backend import File

Kind = Literal["parts", "datasets", "training", "models", "evaluations"]
TRANSFORM = "transform"
"""The folder of the declared inputs' transform, in a dataset and in a stored model."""
DENSITY = "density"
"""Among an epoch's figures: the share of the lookup layers' coefficients that are not zero."""
REPORT = "report.html"


@dataclass(frozen=True)
class Source:
    file: RowGroup | File
    role: Role


class Snapshot(Document):
    """Everything that a run starts from."""

    key: str
    """Names the data and the config, whoever the champion is."""
    unchanged: bool
    config: Config
    workdir: str
    registry: str
    sources: list[Source]
    vocabulary: Vocabulary
    champion: int | None

    def folder(self, kind: Kind, *names: str) -> str:
        return storage.join(self.workdir, kind, *names)

    def parts(self, names: list[str], layout: Layout) -> Parts:
        return Parts(self.folder("parts"), names, layout, self.config.cache)


class Shift(BaseModel):
    """One distance between the new training data and the champion's."""

    name: str
    value: float
    chance: float
    """How much of it sampling alone could explain."""
    limit: float

    @property
    def drifted(self) -> bool:
        return self.value > self.limit + self.chance

    def __str__(self) -> str:
        return f"{self.name} moved by {self.value:.2f}, past {self.limit + self.chance:.2f}"


class Drift(BaseModel):
    videos: int
    shifts: list[Shift]


class Dataset(Document):
    """One run's view of the store."""

    fingerprint: str
    layout: Layout
    parts: list[str]
    videos: dict[Split, int]
    frames: dict[Split, int]
    segments: dict[Split, int]
    """Rows of the segment table."""
    class_counts: list[int]
    """Training videos of each class."""
    notices: list[str]
    """Sentences on what was put up with: empty shards, duplicates, unlabelled videos, bad records."""
    problems: list[Problem]
    """The first bad records of each kind. `bad_records.jsonl` has them all."""
    feature_means: list[float]
    feature_variances: list[float]
    summaries: dict[str, FieldSummary] = Field(default_factory=dict)
    """Of each declared field."""
    drift: Drift | None = None
    """It depends on the champion, so it is handed on but not stored with the dataset."""


class Epoch(BaseModel):
    epoch: int
    """Counted from 1."""
    step: int
    loss: float
    """The mean training loss."""
    learning_rate: float
    validation: dict[str, float]
    """On the validate split: the loss, the metric that picks the best epoch, then the others."""
    videos_per_second: float
    waiting: float
    """The share of the time that the step spent waiting for data."""


class Phase(BaseModel):
    weights: str
    """The name of the Keras file of the best epoch."""
    history: list[Epoch]
    best_epoch: int
    stopped_early: bool


class Training(Document):
    fingerprint: str
    architecture: Architecture
    parameters: int
    fields: Fields = Fields()
    labels: Phase
    segments: Phase | None = None
    parent: str | None = None
    """The fingerprint of the model that it started from."""


class Evaluation(Document):
    fingerprint: str
    model: str
    """The fingerprint of the candidate."""
    verdict: Verdict
    videos: dict[Split, int]
