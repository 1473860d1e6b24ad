"""Distillation, searches and tracking."""

from typing import Annotated, Any, Self

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveInt, field_serializer, field_validator, model_validator

from filmgate.base.redaction import without_credentials
from filmgate.config.section import Section

SEARCHED_SECTIONS = ("model", "train", "distill")
_NOT_SEARCHABLE = ("distill.teacher", "train.backend", "train.workers", "train.compute_threads")


class DistillConfig(Section):
    """Trains one model to give a teacher's outputs, and ships that. It counts as having seen what the teacher has."""

    not_in_cache_key = frozenset({"teacher"})  # the model that it leads to is fingerprinted in its place

    teacher: str | None = None
    """A stored model's folder, or a registry for its champion. Unset, the config's `model.ensemble` is trained first,
    and teaches a model the size of one member."""
    weight: float = Field(0.9, gt=0, le=1)
    """The share of the loss that is against the teacher's outputs. The rest is against the true ones."""
    regularization: float = Field(0.25, ge=0, le=1)
    """The share of the dropout and the weight decay that the student keeps. A teacher's outputs need less."""
    epochs: PositiveInt | None = None
    """The student's passes, where they differ from `train`'s."""
    mixup: NonNegativeFloat | None = None
    """The student's mixup, where it differs from `train`'s. The teacher is asked about the same blends."""


class SearchRange(Section):
    """A range of values to search. It is of whole numbers if both ends are."""

    low: int | float
    """The least value."""
    high: int | float
    """The greatest value."""
    log: bool = False
    """Draws evenly on a logarithmic scale."""

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError(f"low must be under high, and over 0 with `log`; got {self.low} and {self.high}")
        return self


Choices = Annotated[list[JsonValue], Field(min_length=1)]
Space = dict[str, SearchRange | Choices]


class TuneConfig(Section):
    """What `filmgate tune` searches. It changes no run."""

    space: Space = {}
    """Settings to search in place of the model's usual ones, each with a list of values or a range:
    `{model.hidden: [256, 512], train.learning_rate: {low: 1e-4, high: 1e-2, log: true}}`."""

    @field_validator("space", mode="before")
    @classmethod
    def _only_what_training_reads(cls, space: Any) -> Any:
        if not isinstance(space, dict):
            return space
        for key in space:
            section, dot, _ = str(key).partition(".")
            if section not in SEARCHED_SECTIONS or not dot:
                raise ValueError(f"expected a setting of {', '.join(SEARCHED_SECTIONS)}, such as train.l2; got {key}")
            if key in _NOT_SEARCHABLE:
                raise ValueError(f"{key} is fixed before the first trial, so it cannot be searched")
        return space


class TrackingConfig(Section):
    """Sends each run's settings, curves, verdict and report to MLflow. It needs the `mlflow` extra."""

    uri: str = Field(min_length=1, repr=False)
    """The tracking URI. A user, password or query in it is never stored."""
    experiment: str = Field("filmgate", min_length=1)
    """The experiment's name."""

    @field_serializer("uri")
    def _without_credentials(self, uri: str) -> str:
        return without_credentials(uri)
