"""The settings of event outputs."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from filmgate.config import OutputConfig
from filmgate.config.section import OneOrMore, Share
from filmgate.data import FieldSummary, FieldType, Value, as_string
from filmgate.data.sources.rows import Span
from filmgate.data.sources.timed_labels import TimedLabel, format_timed_labels, parse_timed_labels

BACKGROUND = "background"


class EventConfig(OutputConfig):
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
        return max(1, round(self.chunk_seconds * self.frame_rate))

    @property
    def field_type(self) -> FieldType:
        return FieldType(_checked_text, "", object, _names_in, lambda spans: format_timed_labels(self.marks_of(spans)))

    def marks_of(self, spans: Sequence[Span]) -> list[TimedLabel]:
        """An event is at the start of its span."""
        return [TimedLabel(span.start, str(span.label)) for span in sorted(spans, key=lambda span: span.start)]

    def class_names(self, summary: FieldSummary) -> tuple[str, ...]:
        return self.classes or summary.categories


class SpottingConfig(EventConfig):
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
        return self.radius_seconds * self.frame_rate

    @property
    def reach_frames(self) -> float:
        """The largest displacement."""
        return max(1, 2 * self.radius_frames)


class SegmentationConfig(EventConfig):
    metrics = ("frame_accuracy",)

    marks: Literal["ends", "starts"] = "ends"
    """Whether a segment's time is that of its end, as in SoccerNet's camera labels, or of its start."""

    def marks_of(self, spans: Sequence[Span]) -> list[TimedLabel]:
        """The time between two spans is a segment of its own class."""
        if all(span.start == span.end for span in spans):
            return super().marks_of(spans)
        whole, reached = list[Span](), 0.0
        for span in sorted(spans, key=lambda span: span.start):
            whole += [Span(reached, span.start, BACKGROUND)] if span.start > reached else []
            whole.append(span)
            reached = max(reached, span.end)
        if self.marks == "starts":
            return super().marks_of([*whole, Span(reached, reached, BACKGROUND)])
        return [TimedLabel(span.end, str(span.label)) for span in whole]


def _names_in(text: str) -> list[str]:
    return [each.label for each in parse_timed_labels(text)]


def _checked_text(value: Value) -> str:
    parse_timed_labels(text := as_string(value).strip())
    return text
