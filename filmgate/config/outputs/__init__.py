"""What a model predicts. Each type of output has a section of its own, which the key `type` selects."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

# The config reference lists the types in this order.
# isort: off
from filmgate.config.mistakes import nearest
from filmgate.config.outputs.base import LABELS, OUTPUT_TYPES, OutputConfig
from filmgate.config.outputs.labels import LabelsConfig
from filmgate.config.outputs.values import BinaryConfig, CategoryConfig, NumericalConfig
from filmgate.config.outputs.events import EventConfig, SegmentationConfig, SpottingConfig

# isort: on


def _in_its_own_section(settings: Any) -> Any:
    """Validates an output with the section of its type."""
    if not (isinstance(settings, dict) and "type" in settings):
        return settings
    kind = str(settings["type"]).lower()
    if kind not in OUTPUT_TYPES:
        choices = ", ".join(OUTPUT_TYPES)
        raise ValueError(f"type {kind:.80} is not one of {choices}. Did you mean {nearest(kind, OUTPUT_TYPES)}?")
    section = OUTPUT_TYPES[kind]
    for key in settings.keys() - section.model_fields.keys():
        owners = [name for name, other in OUTPUT_TYPES.items() if key in other.model_fields]
        if owners:
            raise ValueError(f"{key} has no effect on {kind}; it is for {', '.join(owners)}")
    return section.model_validate(settings | {"type": kind})


AnyOutput = Annotated[SerializeAsAny[OutputConfig], BeforeValidator(_in_its_own_section)]
ONLY_LABELS: dict[str, OutputConfig] = {LABELS: LabelsConfig(type=LABELS)}
