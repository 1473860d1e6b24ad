"""What every type of output has."""

import builtins
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from pydantic import PositiveFloat

from filmgate.config.fields import FieldConfig
from filmgate.config.model import ModelType
from filmgate.config.section import Section

if TYPE_CHECKING:
    from filmgate.config.schema import Config

LABELS = "labels"
"""The name and the type of the label head's output."""

OUTPUT_TYPES: dict[str, type["OutputConfig"]] = {}
"""The section of each `type` of output. A subclass joins with `class X(OutputConfig, output_type="x")`."""


class OutputConfig(FieldConfig):
    """Something to predict. Without any, the one output is `labels: {type: labels}`; list it to keep it."""

    metrics: ClassVar[tuple[str, ...]] = ()
    """The names of its metrics. The first is the main one, and higher is better on it."""
    metrics_are_fractions: ClassVar[bool] = True
    model_type: ClassVar[ModelType | None] = None
    """The network that it needs, if it needs a certain one."""

    type: str
    """The kind of output."""
    weight: PositiveFloat = 1
    """What its loss is multiplied by."""

    def __init_subclass__(cls, output_type: str | None = None) -> None:
        super().__init_subclass__()
        if output_type:
            OUTPUT_TYPES[output_type] = cls

    @classmethod
    def by_type(cls) -> Mapping[str, builtins.type[Section]]:
        return OUTPUT_TYPES

    def metric_names(self, name: str) -> list[str]:
        """What the gate calls the metrics of an output of this name."""
        return [f"{name}/{metric}" for metric in self.metrics]

    def check(self, name: str, config: "Config") -> None:
        """Raises a `ValueError` if an output of this name does not go with the rest of the config."""
        if (name == LABELS) != (self.type == LABELS):
            raise ValueError(f"outputs.{name}: the label head, and no other, is `labels: {{type: labels}}`")
