"""What a model takes besides frames, and what it predicts. Each task adds the settings of its own outputs."""

import builtins
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, SerializeAsAny, model_validator

from filmgate.config.mistakes import nearest
from filmgate.config.section import Section

if TYPE_CHECKING:
    from filmgate.data.field_types import FieldType

LABELS = "labels"

# The export's own tensors have these names.
_RESERVED = ("frames", "lengths", "segments", "scores", "video_id", "class_indexes", "predictions", "fields", "mix")


def _unreserved(name: str) -> str:
    if name in _RESERVED:
        raise ValueError("this name is taken; choose another, and give this one as its key")
    return name


Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$"), AfterValidator(_unreserved)]


class FieldConfig(Section):
    type: str
    key: str | None = None
    """The key in a record's context, or the column of a CSV. Unset, the name."""
    max_categories: int = Field(1000, ge=1, le=100_000)
    """How many of the most frequent categories are told apart. The rest count as unknown."""

    @model_validator(mode="after")
    def _every_setting_has_an_effect(self) -> Self:
        self.refuse_unused(self.type, {"max_categories": ("category",)})
        return self

    @property
    def field_type(self) -> "FieldType":
        """How a video's raw value is read."""
        from filmgate.data.field_types import FIELD_TYPES

        return FIELD_TYPES[self.type]


class InputConfig(FieldConfig):
    """A fact about each video that the model is given, under a name of lower-case letters, digits and `_`."""

    type: Literal["numerical", "binary", "category"]
    """How the value is read and encoded."""


class OutputConfig(FieldConfig):
    """Something to predict. Without any, the one output is `labels: {type: labels}`; list it to keep it."""

    metrics: ClassVar[tuple[str, ...]] = ()
    """The first is the main one, and higher is better on it."""
    metrics_are_fractions: ClassVar[bool] = True

    type: str
    """The kind of output."""
    weight: PositiveFloat = 1
    """What its loss is multiplied by."""

    @classmethod
    def by_type(cls) -> dict[str, builtins.type[Section]]:
        from filmgate.tasks import TASKS  # they import this module

        return {kind: section for task in TASKS for kind, section in task.sections.items()}


def _in_its_own_section(settings: Any) -> Any:
    """Validates an output with the section of its type."""
    if not (isinstance(settings, dict) and "type" in settings):
        return settings
    sections, kind = OutputConfig.by_type(), str(settings["type"]).lower()
    if kind not in sections:
        raise ValueError(
            f"type {kind:.80} is not one of {', '.join(sections)}. Did you mean {nearest(kind, sections)}?"
        )
    for key in settings.keys() - sections[kind].model_fields.keys():
        owners = [name for name, section in sections.items() if key in section.model_fields]
        if owners:
            raise ValueError(f"{key} has no effect on {kind}; it is for {', '.join(owners)}")
    return sections[kind].model_validate(settings | {"type": kind})


AnyOutput = Annotated[SerializeAsAny[OutputConfig], BeforeValidator(_in_its_own_section)]
ONLY_LABELS = {LABELS: OutputConfig.model_construct(type=LABELS)}
