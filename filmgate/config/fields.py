"""The facts about a video that a config declares, and those of them that a model is given."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from filmgate.config.section import Section

# The export's own tensors have these names.
_RESERVED = ("frames", "lengths", "segments", "scores", "video_id", "class_indexes", "predictions", "fields", "mix")


def _unreserved(name: str) -> str:
    if name in _RESERVED:
        raise ValueError("this name is taken; choose another, and give this one as its key")
    return name


Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$"), AfterValidator(_unreserved)]


class FieldConfig(Section):
    """What inputs and outputs share: a value that is read from each video's record or row."""

    type: str
    key: str | None = None
    """The key in a record's context, or the column of a CSV. Unset, the name."""
    max_categories: int = Field(1000, ge=1, le=100_000)
    """How many of the most frequent categories are told apart. The rest count as unknown."""

    @model_validator(mode="after")
    def _every_setting_has_an_effect(self) -> Self:
        self.refuse_unused(self.type, {"max_categories": ("category",)})
        return self


class InputConfig(FieldConfig):
    """A fact about each video that the model is given, under a name of lower-case letters, digits and `_`."""

    type: Literal["numerical", "binary", "category"]
    """How the value is read and encoded."""
