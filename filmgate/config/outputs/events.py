"""The settings of event outputs."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from filmgate.config.outputs.base import OutputConfig
from filmgate.config.section import OneOrMore, Share

if TYPE_CHECKING:
    from filmgate.config.schema import Config


def displacement_of(name: str) -> str:
    """The name under which a model gives the displacements of a spotting output."""
    return f"{name}/displacement"


class EventConfig(OutputConfig):
    """Something that is said of each frame of a long video."""

    model_type = "unet"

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

    @model_validator(mode="after")
    def _event_settings_agree(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("classes has a name twice")
        if self.starts == "uniform" and self.negative_fraction != type(self).model_fields["negative_fraction"].default:
            raise ValueError("negative_fraction has no effect without `starts: weighted`")
        return self

    @property
    def chunk_frames(self) -> int:
        """`chunk_seconds`, in whole frames."""
        return max(1, round(self.chunk_seconds * self.frame_rate))

    def class_names(self, seen: tuple[str, ...]) -> tuple[str, ...]:
        """The names of its classes, by id: those that are given, or else those `seen` in the train split."""
        return self.classes or seen

    def check(self, name: str, config: "Config") -> None:
        super().check(name, config)
        events = {key: output for key, output in config.outputs.items() if isinstance(output, EventConfig)}
        others = config.outputs.keys() - events.keys()
        if others:
            raise ValueError(f"outputs.{min(others)} is of a whole video, so it cannot share a model with event tasks")
        if any(output.frame_rate != self.frame_rate for output in events.values()):
            raise ValueError(f"outputs: {' and '.join(events)} read the same frames, so they need the same frame_rate")


class SpottingConfig(EventConfig, output_type="spotting"):
    """The instants at which events happen."""

    metrics = ("average_map_tight", "average_map_loose")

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

    @property
    def radius_frames(self) -> float:
        """`radius_seconds`, in frames."""
        return self.radius_seconds * self.frame_rate

    @property
    def reach_frames(self) -> float:
        """The largest displacement, in frames."""
        return max(1, 2 * self.radius_frames)

    def check(self, name: str, config: "Config") -> None:
        super().check(name, config)
        if config.train.mixup and self.displacement:
            raise ValueError(f"train.mixup cannot blend displacements: set outputs.{name}.displacement to false")


class SegmentationConfig(EventConfig, output_type="segmentation"):
    """The class of each frame."""

    metrics = ("frame_accuracy",)

    marks: Literal["ends", "starts"] = "ends"
    """Whether a segment's time is that of its end, as in SoccerNet's camera labels, or of its start."""
