"""Deep bag of frames."""

from typing import Any

import keras

from filmgate.config import Architecture
from filmgate.models import padding
from filmgate.models.gating import ContextGate
from filmgate.models.norm import BatchNorm, LayerOptions, Projection
from filmgate.models.padding import Tensor

_POOLS = {"average": padding.average, "max": padding.maximum, "swap": padding.swap}


class DBoF(keras.layers.Layer):
    """pool over t of activation(BN(BN(x_t) W)): [videos, frames, width] to [videos, clusters].

    Abu-El-Haija et al., "YouTube-8M: A Large-Scale Video Classification Benchmark", 2016.
    """

    def __init__(self, architecture: Architecture, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_norm = BatchNorm(options) if options.batch_norm else None
        self.clusters = Projection(architecture.clusters, options, architecture.activation)
        bottleneck = architecture.cluster_gate_bottleneck or architecture.clusters
        reduction = architecture.clusters / bottleneck
        self.gate = ContextGate(options, reduction) if architecture.cluster_gate else None
        self.pool = _POOLS[architecture.pooling]

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        if self.input_norm is not None:
            x = self.input_norm(x, valid, training=training)
        x = self.clusters(x, valid, training=training)
        if self.gate is not None:
            x = self.gate(x, valid, training=training)
        return self.pool(x, valid)
