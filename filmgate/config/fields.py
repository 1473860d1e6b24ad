"""What a model takes besides frames, and what it predicts."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from filmgate.config.section import OneOrMore, Section, Share

OutputType = Literal["labels", "numerical", "binary", "category", "spotting", "segmentation"]

LABELS = "labels"
EVENT_TYPES = ("spotting", "segmentation")
VIDEO_METRICS = ("gap", "map", "hit_at_one", "perr")
SEGMENT_METRICS = ("segment_gap", "segment_map", "segment_map_100k")
METRICS: dict[OutputType, tuple[str, ...]] = {
    "labels": VIDEO_METRICS + SEGMENT_METRICS,
    "numerical": ("r2", "mse", "mae", "error"),
    "binary": ("ap", "accuracy"),
    "category": ("top_1", "top_5"),
    "spotting": ("average_map_tight", "average_map_loose"),
    "segmentation": ("frame_accuracy",),
}
"""The first of each is the main one, and higher is better on it."""

_ONLY_FOR: dict[str, tuple[str, ...]] = {
    "key": tuple(kind for kind in METRICS if kind != "labels"),
    "max_categories": ("category",),
    "loss": ("numerical",),
    "positive_class_weight": ("binary",),
    "robust_lambda": ("binary",),
    "confidence_penalty": ("binary",),
    **dict.fromkeys(("classes", "frame_rate", "chunk_seconds", "chunks_per_minute"), EVENT_TYPES),
    **dict.fromkeys(("starts", "negative_fraction", "border"), EVENT_TYPES),
    **dict.fromkeys(("radius_seconds", "positive_share", "displacement"), ("spotting",)),
    **dict.fromkeys(("nms", "nms_seconds", "min_confidence"), ("spotting",)),
    "marks": ("segmentation",),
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
    classes: Annotated[tuple[str, ...], OneOrMore] = ()
    """The labels of an [event task](events.md); any other is ignored. Unset, those of the train split."""
    frame_rate: float = Field(2, gt=0, le=1000)
    """Frames a second in an event task's videos."""
    chunk_seconds: float = Field(112, gt=0, le=7200)
    """The length of a training chunk, and of a window in inference."""
    chunks_per_minute: float = Field(1, gt=0, le=1000)
    """How many chunks an epoch takes from each minute of video."""
    starts: Literal["uniform", "weighted"] = "uniform"
    """Where chunks start. `weighted` gives each event the same chance, and `negative_fraction` to the rest."""
    negative_fraction: Share = 0.1
    """With weighted starts, the share of a video's chunks that hold no event."""
    border: float = Field(0.125, ge=0, lt=0.5)
    """The share of a window that inference drops at each end."""
    radius_seconds: NonNegativeFloat = 3
    """How near an event a frame's confidence should be true. Displacement reaches twice as far."""
    positive_share: float = Field(0.03, gt=0, lt=1)
    """The share of each class's loss weight that its true frames have."""
    displacement: bool = True
    """Also predict how far away the event is, and move each confidence there."""
    nms: Literal["soft", "hard"] = "soft"
    """`hard` clears half of `nms_seconds` each side of a detection; `soft` scales by distance over `nms_seconds`."""
    nms_seconds: float = Field(8, ge=0, le=600)
    """The window of non-maximum suppression."""
    min_confidence: float = Field(0.001, gt=0, lt=1)
    """A detection under this is dropped."""
    marks: Literal["ends", "starts"] = "ends"
    """Whether a segment's time is that of its end, as in SoccerNet's camera labels, or of its start."""

    @model_validator(mode="after")
    def _event_settings_agree(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("classes has a name twice")
        if self.starts == "uniform" and self.negative_fraction != type(self).model_fields["negative_fraction"].default:
            raise ValueError("negative_fraction has no effect without `starts: weighted`")
        return self

    @property
    def chunk_frames(self) -> int:
        return max(1, round(self.chunk_seconds * self.frame_rate))

    @property
    def radius_frames(self) -> float:
        return self.radius_seconds * self.frame_rate

    @property
    def reach_frames(self) -> float:
        """The largest displacement."""
        return max(1, 2 * self.radius_frames)

    def metrics(self, name: str) -> list[str]:
        return [metric if self.type == "labels" else f"{name}/{metric}" for metric in METRICS[self.type]]


ONLY_LABELS = {LABELS: OutputConfig.model_construct(type="labels")}


def main_output(outputs: dict[str, OutputConfig]) -> str:
    """The output whose main metric picks the best epoch, and that the gate uses unless told otherwise."""
    return LABELS if LABELS in outputs else next(iter(outputs))
