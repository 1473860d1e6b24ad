"""Copies a model's weights into one of the same architecture that has more classes, categories or outputs."""

import keras
import numpy as np

from filmgate.base.console import warn
from filmgate.data.fields import Fields
from filmgate.models.model import VideoModel


def inherit_weights(model: VideoModel, parent: VideoModel) -> None:
    """Whatever the parent has no weights for keeps those that it was initialized with."""
    for ours, theirs in zip(model.networks(), parent.networks(), strict=True):
        _inherit(ours, theirs)


def _inherit(model: VideoModel, parent: VideoModel) -> None:
    for ours, theirs in zip(_trunk(model), _trunk(parent), strict=True):
        is_side_kernel = model.side is not None and ours is model.side.dense.kernel
        ours.assign(theirs.numpy()[_input_rows(model.fields, parent.fields)] if is_side_kernel else theirs.numpy())
    for name in sorted(model.heads.keys() & parent.heads.keys()):
        head, earlier = model.heads[name], parent.heads[name]
        if len(head.weights) != len(earlier.weights):
            warn(f"the head of {name} has grown into a lookup layer, so it starts afresh")
            continue
        for ours, theirs in zip(head.weights, earlier.weights, strict=True):
            ours.assign(_widened(ours.numpy(), theirs.numpy(), head.classes, earlier.classes))


def _trunk(model: VideoModel) -> list[keras.Variable]:
    in_heads = {id(weight) for head in model.heads.values() for weight in head.weights}
    return [weight for weight in model.weights if id(weight) not in in_heads]


def _input_rows(fields: Fields, earlier: Fields) -> list[int]:
    """For each column of `Fields.encode`, the parent's. A new category starts as the unknown one that it was."""
    rows, start = [], 0
    for name in sorted(fields.inputs):
        width, before = fields.width_of(name), earlier.width_of(name)
        rows += [start + (column if column < before else 0) for column in range(width)]
        start += before
    return rows


def _widened(ours: np.ndarray, theirs: np.ndarray, classes: int, earlier: int) -> np.ndarray:
    """An axis that has grown is some blocks, such as experts, of one entry a class."""
    places = [
        np.arange(size) if size == before else np.arange(size).reshape(-1, classes)[:, :earlier].ravel()
        for size, before in zip(ours.shape, theirs.shape, strict=True)
    ]
    widened = ours.copy()
    widened[np.ix_(*places)] = theirs
    return widened
