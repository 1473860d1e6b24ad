"""The last layer of each output, with its loss."""

from collections.abc import Callable
from typing import Any

from filmgate.config import LABELS, Architecture
from filmgate.data import Fields, FieldSummary
from filmgate.models.heads.base import Head
from filmgate.models.heads.events import SegmentationHead, SpottingHead
from filmgate.models.heads.exclusive import ExclusiveHead
from filmgate.models.heads.labels import LabelHead
from filmgate.models.heads.values import BinaryHead, CategoryHead, NumericalHead
from filmgate.models.norm import LayerOptions

FIELD_HEADS: dict[str, Callable[[str, Any, FieldSummary, LayerOptions], Head]] = {
    "numerical": NumericalHead,
    "binary": BinaryHead,
    "category": CategoryHead,
    "spotting": SpottingHead,
    "segmentation": SegmentationHead,
}
"""By an output's `type`. Each is made from the output's name, its settings and its summary on the train split."""


def make_heads(fields: Fields, architecture: Architecture, options: LayerOptions, classes: int) -> dict[str, Head]:
    """A head for each of a model's outputs, by name. `classes` is how many the label head has."""
    heads: dict[str, Head] = {}
    for name, output in fields.outputs.items():
        if name == LABELS and fields.exclusive:
            heads[name] = ExclusiveHead(classes, fields.exclusive, architecture, options)
        elif name == LABELS:
            heads[name] = LabelHead(classes, architecture, options)
        else:
            heads[name] = FIELD_HEADS[output.type](name, output, fields.summaries[name], options)
    return heads
