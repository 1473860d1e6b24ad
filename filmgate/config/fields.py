"""What a model takes besides frames, and what it predicts."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from filmgate.config.section import Section, Share

OutputType = Literal["labels", "numerical", "binary", "category"]

LABELS = "labels"
VIDEO_METRICS = ("gap", "map", "hit_at_one", "perr")
SEGMENT_METRICS = ("segment_gap", "segment_map", "segment_map_100k")
METRICS: dict[OutputType, tuple[str, ...]] = {
    "labels": VIDEO_METRICS + SEGMENT_METRICS,
    "numerical": ("r2", "mse", "mae", "error"),
    "binary": ("ap", "accuracy"),
    "category": ("top_1", "top_5"),
}
"""The first of each is the main one, and higher is better on it."""

_ONLY_FOR: dict[str, tuple[str, ...]] = {
    "key": tuple(kind for kind in METRICS if kind != "labels"),
    "max_categories": ("category",),
    "loss": ("numerical",),
    "positive_class_weight": ("binary",),
    "robust_lambda": ("binary",),
    "confidence_penalty": ("binary",),
}
# The export's own tensors have these names.
_RESERVED = ("frames", "lengths", "segments", "scores", "video_id", "class_indexes", "predictions", "fields", "mix")


def _unreserved(name: str) -> str:
    if name in _RESERVED:
        raise ValueError("this name is taken; choose another, and give this one as its key")
    return name


Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$"), AfterValidator(_unreserved)]


class _Declared(Section):
    type: str
    key: str | None = None
    """The key in a record's context, or the column of a CSV. Unset, the name."""
    max_categories: int = Field(1000, ge=1, le=100_000)
    """How many of the most frequent categories are told apart. The rest count as unknown."""

    @model_validator(mode="after")
    def _every_setting_has_an_effect(self) -> Self:
        self.refuse_unused(self.type, _ONLY_FOR)
        return self


class InputConfig(_Declared):
    """A fact about each video that the model is given, under a name of lower-case letters, digits and `_`."""

    type: Literal["numerical", "binary", "category"]
    """How the value is read and encoded."""


class OutputConfig(_Declared):
    """Something to predict. Without any, the one output is `labels: {type: labels}`; list it to keep it."""

    type: OutputType
    """The kind of head."""
    weight: PositiveFloat = 1
    """What its loss is multiplied by."""
    loss: Literal["mse", "mae"] = "mse"
    """The loss of a numerical output, on its z-scores."""
    positive_class_weight: PositiveFloat = 1
    """How much more a true video counts than a false one."""
    robust_lambda: Share = 0
    """The loss l becomes (1 − this) l + this / 2."""
    confidence_penalty: NonNegativeFloat = 0
    """Adds this times the share by which a prediction's entropy falls short of the most it can be."""

    def metrics(self, name: str) -> list[str]:
        return [metric if self.type == "labels" else f"{name}/{metric}" for metric in METRICS[self.type]]


ONLY_LABELS = {LABELS: OutputConfig.model_construct(type="labels")}


def main_output(outputs: dict[str, OutputConfig]) -> str:
    """The output whose main metric picks the best epoch, and that the gate uses unless told otherwise."""
    return LABELS if LABELS in outputs else next(iter(outputs))
