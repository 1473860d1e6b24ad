"""The whole model: inputs, pooling, hidden layers, head."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np

from filmgate.config.model import Architecture
from filmgate.models import padding
from filmgate.models.dbof import DBoF
from filmgate.models.gating import ContextGate
from filmgate.models.heads import LabelHead
from filmgate.models.inputs import Normalize, dequantized
from filmgate.models.norm import Norm, Projection, standardized
from filmgate.models.padding import Tensor
from filmgate.models.vlad import NetVLAD, NeXtVLAD, PerFeature


@keras.saving.register_keras_serializable("filmgate")
class VideoModel(keras.Model):
    """From `frames` [videos, time, width], uint8 or float, to logits [videos, classes].

    Where the videos are padded, `lengths` [videos] says how many frames of each are real.
    """

    def __init__(self, design: Architecture, widths: Sequence[int], classes: int, seed: int = 0) -> None:
        super().__init__(name=design.type, autocast=False)
        self.design, self.widths, self.classes, self.seed = design, tuple(widths), classes, seed
        norm = Norm(design.batch_norm, design.norm_momentum, design.norm_epsilon)
        rates = [design.input_dropout, design.pooled_dropout, *[design.dropout] * len(design.hidden)]
        self.dropouts = [keras.layers.Dropout(rate, seed=seed + i) for i, rate in enumerate(rates)]
        self.normalize = Normalize(widths, design.normalize)
        self.pooling = _pooling(design, widths, norm)
        self.hidden = [Projection(units, norm, design.activation) for units in design.hidden]
        self.gate = ContextGate(norm, design.hidden_gate_reduction) if design.hidden_gate else None
        self.head = LabelHead(classes, design, norm)
        self({"frames": keras.KerasTensor((None, 1, sum(widths)))})

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        x = dequantized(inputs["frames"])
        valid = padding.valid_frames(x, inputs.get("lengths"))
        x = padding.average(x, valid) if self.pooling is None else padding.masked(x, valid)
        x = self.dropouts[0](self.normalize(x), training=training)
        if self.pooling is not None:
            x = self.pooling(x, valid, training=training)
        x = self.dropouts[1](x, training=training)
        for layer, dropout in zip(self.hidden, self.dropouts[2:], strict=True):
            x = layer(x, training=training)
            x = dropout(standardized(x) if self.design.layer_norm else x, training=training)
        if self.gate is not None:
            x = self.gate(x, training=training)
        return self.head(x, training=training)

    @property
    def kernels(self) -> list[keras.Variable]:
        """The matrices, which are what weight decay and L2 act on."""
        return [weight for weight in self.trainable_weights if len(weight.shape) > 1]

    def initialize(self, means: np.ndarray, variances: np.ndarray, frequencies: np.ndarray) -> None:
        """Sets the first weights. They are drawn by NumPy, so every engine and worker starts alike."""
        for number, kernel in enumerate(self.kernels):
            uniform = np.random.default_rng([self.seed, number]).random(kernel.shape, np.float32)
            kernel.assign((2 * uniform - 1) * np.float32(np.sqrt(6 / (kernel.shape[0] + kernel.shape[-1]))))
        self.normalize.adapt(means, variances)
        self.head.adapt(frequencies)

    def get_config(self) -> dict[str, Any]:
        design = self.design.model_dump(mode="json")
        return {"design": design, "widths": list(self.widths), "classes": self.classes, "seed": self.seed}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(Architecture(**config["design"]), config["widths"], config["classes"], config["seed"])


def _pooling(design: Architecture, widths: Sequence[int], norm: Norm) -> keras.layers.Layer | None:
    """The layer that pools single frames, or None for a model of the mean frame."""
    if not design.reads_frames:
        return None
    if design.type == "dbof":
        return DBoF(design, norm)
    pools = []
    for width in widths:
        share = 1 if width == max(widths) else 2
        clusters, groups = max(1, design.clusters // share), max(1, design.groups // share)
        if design.type == "netvlad":
            pools.append(NetVLAD(width, clusters, norm))
        else:
            pools.append(NeXtVLAD(width, clusters, groups, design.expansion, norm))
    return PerFeature(widths, pools)
