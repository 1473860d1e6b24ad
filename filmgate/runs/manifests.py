"""What each stage tells the next. They name work by fingerprint, so a work folder can be moved."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from filmgate import storage
from filmgate.config import Architecture, Config, Role, Split
from filmgate.data import Fields, FieldSummary, Layout, Problem
from filmgate.data.store import DatasetReader, Parts
from filmgate.data.vocabulary import Vocabulary
from filmgate.encoders.cards import Extraction
from filmgate.registry import Registry, Shares, StoredModel, Verdict
from filmgate.registry.documents import Resolution
from filmgate.registry.migrations import upgrade_model, upgrade_snapshot
from filmgate.storage.backend import File
from filmgate.storage.documents import Document, Upgrade

Kind = Literal["features", "parts", "datasets", "training", "models", "evaluations"]
LISTINGS = "listings"
"""The folder that has each shard's catalogue and annotations, as runs listed them."""
TRANSFORM = "transform"
"""The folder of the declared inputs' transform, in a dataset and in a stored model."""
DENSITY = "density"
"""Among an epoch's figures: the share of the lookup layers' coefficients that are not zero."""
REPORT = "report.html"
FINE_TUNING = "segments"
"""The folder of the second phase, within a training's."""


@dataclass(frozen=True)
class StoredShard:
    """A `Shard` as a snapshot records it. Before format 4, only the first three fields were."""

    file: File
    role: Role
    part: str = ""
    """The name of its part."""
    source: str = ""
    """The name of its kind of source."""
    listing: str = ""
    """The name of its listing."""
    is_listed: bool = False
    """Whether the snapshot wrote that listing. Otherwise packing does."""
    values: str = ""
    """Where the source gave features with its rows, the name of their file among the listings."""
    has_clips: bool = False
    is_archive: bool = False


class Snapshot(Document):
    """Everything that a run starts from."""

    format: int = 4
    key: str
    """A fingerprint of the data and the config. It leaves the champion out."""
    unchanged: bool
    config: Config
    workdir: str
    registry: str
    sources: list[StoredShard]
    vocabulary: Vocabulary
    """The classes of the model to train, after `data.classes`."""
    vocabulary_from_data: bool = False
    listed_vocabulary: Vocabulary | None = None
    """The classes that the listings' ids are of, if `data.classes` changes any."""
    answers: str = ""
    """The name, among the listings, of what `data.annotations` gave."""
    forgotten: list[int] = Field(default_factory=list)
    """The hashes of the videos that `filmgate forget` has erased."""
    champion: int | None
    shares: Shares | None = None
    """The held-out shares that the registry has recorded. None for a new project."""
    teacher: str | None = None
    """The folder of the stored model that `distill.teacher` led to."""
    devices: int | None = None
    """How many will train, where that decides the batch."""
    has_clips: bool = False
    """Whether any source is a video file, and so needs the extract step."""
    extraction: Extraction | None = None
    """What makes the features of video files. For those that are not yet features, the extract step fills it in."""
    notices: list[str] = Field(default_factory=list)
    """What had to be guessed about the tables."""
    gone: list[str] = Field(default_factory=list)
    """The files that were removed or changed after they were listed, and are no longer among the sources."""

    upgrade: ClassVar[Upgrade] = upgrade_snapshot

    @property
    def part_names(self) -> list[str]:
        """Of each shard in turn."""
        return [source.part for source in self.sources]

    def analysis_key(self) -> list[Any]:
        """The settings that decide what is found out about a given train split."""
        deciding = {"type", "key", "max_categories"}
        fields = {name: field.model_dump(include=deciding) for name, field in self.config.declared.items()}
        return [self.config.preprocess.cache_key(), len(self.vocabulary), fields, sorted(self.config.inputs)]

    def training_settings(self) -> dict[str, Any]:
        """What the config says that can change a training."""
        settings = {name: value for name, value in self.config.stated().items() if name != "gate"}
        if self.teacher:
            settings["distill.teacher"] = self.teacher
        return settings

    def champion_model(self) -> StoredModel | None:
        """The model that was in service when the run began."""
        registry = Registry(self.registry)
        return registry.model(registry.version(self.champion).model) if self.champion else None

    def folder(self, kind: Kind, *names: str) -> str:
        """A place in the work folder."""
        return storage.join(self.workdir, kind, *names)

    def parts(self, names: list[str], layout: Layout) -> Parts:
        """Some parts of the work folder, by name."""
        return Parts(self.folder("parts"), names, layout, self.config.cache)

    def reader(self, dataset: "Dataset", means_suffice: bool = False) -> DatasetReader:
        """Opens a dataset. `means_suffice` says that the model reads only each video's mean frame."""
        parts = self.parts(dataset.parts, dataset.layout)
        return DatasetReader(self.folder("datasets", dataset.fingerprint), parts, means_suffice)


def with_worker_image(snapshot: Snapshot, image: str) -> Snapshot:
    """Names the `beam` variant of the steps' image in the Beam options. The user's own come later, and so win."""
    name = image.partition("@")[0]  # a digest would be that of the steps' own image
    tagged = name if ":" in name.rpartition("/")[2] else f"{name}:latest"
    config = snapshot.config
    flags = (f"--sdk_container_image={tagged}-beam", *config.preprocess.beam)
    preprocess = config.preprocess.model_copy(update={"beam": flags})
    return snapshot.model_copy(update={"config": config.model_copy(update={"preprocess": preprocess})})


class Shift(BaseModel):
    """One distance between the new training data and the champion's."""

    name: str
    value: float
    chance: float
    """How much of it sampling alone could explain."""
    limit: float

    @property
    def drifted(self) -> bool:
        """Whether it is past its limit by more than chance explains."""
        return self.value > self.limit + self.chance

    def __str__(self) -> str:
        return f"{self.name} moved by {self.value:.2f}, past {self.limit + self.chance:.2f}"


class Drift(BaseModel):
    """How far so many new training videos are from the champion's."""

    videos: int
    shifts: list[Shift]


class Dataset(Document):
    """One run's view of the store."""

    format: int = 4
    fingerprint: str
    shares: Shares | None = None
    layout: Layout
    parts: list[str]
    videos: dict[Split, int]
    frames: dict[Split, int]
    segments: dict[Split, int]
    """Rows of the segment table."""
    class_counts: list[int]
    """Training videos of each class."""
    exclusive: list[int] = Field(default_factory=list)
    """The classes of which no training or validation video has two. A video may have none of them."""
    timed: bool = False
    """Whether the labels have times, so that the model is to find moments."""
    groups: int = 0
    """How many groups the videos have, or 0 if nothing states a source."""
    grouped_by: str = ""
    """What stated the groups, such as "the column 'camera'"."""
    notices: list[str]
    """A sentence on each thing that was tolerated: empty shards, duplicates, unlabelled videos, bad records."""
    problems: list[Problem]
    """The first bad records of each kind. `bad_records.jsonl` has them all."""
    feature_means: list[float]
    feature_variances: list[float]
    summaries: dict[str, FieldSummary] = Field(default_factory=dict)
    """A summary of each declared field."""
    drift: Drift | None = None
    """It depends on the champion, so it is passed to the next step but not stored with the dataset."""
    left_out: str = ""
    """Names the bad records that the run went on without, in a sentence."""
    gone: list[str] = Field(default_factory=list)
    """The snapshot's, and those that went during packing. Like the drift, it is not stored."""


class Epoch(BaseModel):
    """The figures at the end of one epoch."""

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
    """The main training, or the fine-tuning that follows it."""

    weights: str
    """The name of the Keras file of the best epoch."""
    history: list[Epoch]
    best_epoch: int
    stopped_early: bool


class Training(Document):
    """A finished training."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    fingerprint: str
    architecture: Architecture
    parameters: int
    fields: Fields = Fields()
    main: Phase = Field(alias="labels")
    fine_tuning: Phase | None = Field(None, alias="segments")
    parent: str | None = None
    """The fingerprint of the model that it started from."""

    upgrade: ClassVar[Upgrade] = upgrade_model


class Evaluation(Document):
    """The gate's verdict on a candidate, with what push records beside it."""

    fingerprint: str
    model: str
    """The fingerprint of the candidate."""
    verdict: Verdict
    videos: dict[Split, int]
    shares: Shares | None = None
    resolution: Resolution | None = None
    dataset: str = ""
    """The fingerprint of the dataset, whose sides the ledger is to record."""
