"""How scores become tags."""

from pydantic import Field

from filmgate.config.section import Section


class TagsConfig(Section):
    """The [thresholds](serving.md#thresholds) that are fitted on the validate split, and stored with the model."""

    precision: float | None = Field(None, gt=0, lt=1)
    """The share of tags that should be right, such as 0.9. Unset, each threshold gives the best F1."""
