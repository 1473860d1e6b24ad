"""Heads that give a value for each frame and class, after Spivak (Soares, Shah and Biswas, 2022).

`ChunkSampler` makes their targets, [videos, time, classes] and already multiplied by their weights. These are 0 on
padding, and when it is another output's turn.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from filmgate.config.outputs.events import displacement_of
from filmgate.data import FieldSummary
from filmgate.models.heads.base import Head
from filmgate.models.linear import Linear
from filmgate.models.norm import LayerOptions
from filmgate.models.padding import Tensor

HUBER_DELTA = 0.1
"""As a share of the reach. Beyond it the loss is the absolute error, so a frame's worth of error still pulls."""


class _FrameHead(Head):
    def __init__(self, field: str, config: Any, summary: FieldSummary, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.field = field
        self.config = config
        self.classes = len(config.class_names(summary.categories))
        self.displaces = config.type == "spotting" and config.displacement
        # The classes' logits come first, and then any displacements.
        units = 2 * self.classes if self.displaces else self.classes
        self.dense = Linear(units, options.lookup)

    def initialize(self, frequencies: np.ndarray) -> None:
        self.dense.start_at_zero()

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return ops.cast(self.dense(x), "float32")

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        prefix = f"{self.field}/"
        return {key.removeprefix(prefix): values for key, values in batch.items() if key.startswith(prefix)}


class SpottingHead(_FrameHead):
    """Finds the moments of events: [videos, time, width] to [videos, time, classes], twice over with displacement.

    Confidence: a logit that an event is within the radius, with cross-entropy.
    Displacement: a tanh that gives (event frame − this frame)/R, with Huber's loss within R of an event.
    """

    def initialize(self, frequencies: np.ndarray) -> None:
        super().initialize(frequencies)
        if self.dense.bias is None:
            return
        share = self.config.positive_share
        bias = [math.log(share / (1 - share))] * self.classes
        if self.displaces:
            bias += [0] * self.classes
        self.dense.bias.assign(bias)

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        logits = raw[..., : self.classes]
        loss = targets["positive"] * ops.softplus(-logits) + targets["negative"] * ops.softplus(logits)
        if self.displaces:
            error = ops.abs(ops.tanh(raw[..., self.classes :]) - targets["offset"])
            small = ops.minimum(error, HUBER_DELTA)
            huber = ops.square(small) / (2 * HUBER_DELTA) + error - small
            loss += targets["near"] * huber
        return ops.mean(ops.sum(loss, axis=2), axis=1)

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        predictions = {self.field: ops.sigmoid(raw[..., : self.classes])}
        if self.displaces:
            predictions[displacement_of(self.field)] = ops.tanh(raw[..., self.classes :]) * self.config.reach_frames
        return predictions


class SegmentationHead(_FrameHead):
    """A softmax over the classes at each frame: [videos, time, width] to [videos, time, classes]."""

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        return -ops.mean(ops.sum(targets["truth"] * ops.log_softmax(raw), axis=2), axis=1)

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        return {self.field: ops.softmax(raw)}
