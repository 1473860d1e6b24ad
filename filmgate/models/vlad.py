"""Pooling by vectors of locally aggregated descriptors."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from filmgate.models.inputs import split_features
from filmgate.models.linear import Linear, kernel_initializer
from filmgate.models.norm import BatchNorm, LayerOptions, Projection
from filmgate.models.padding import Tensor, masked, unit_length


class Residuals(keras.layers.Layer):
    """V_k = Σ_n a_nk (x_n − c_k), each V_k of unit length.

    Takes `x` [videos, n, width] and `assignment` [videos, n, clusters], and returns [videos, clusters × width].
    """

    def __init__(self, width: int, clusters: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.centres = self.add_weight((clusters, width), "zeros", name="centres")

    def call(self, x: Tensor, assignment: Tensor) -> Tensor:
        mass = ops.sum(assignment, axis=1)[..., None]
        residuals = unit_length(ops.einsum("bnk,bnd->bkd", assignment, x) - mass * self.centres)
        return ops.reshape(residuals, (-1, self.centres.shape[0] * self.centres.shape[1]))


class NetVLAD(keras.layers.Layer):
    """Residuals under a_t = softmax(BN(x_t W)), with the whole vector then of unit length.

    Arandjelović et al., 2016; for video, Miech, Laptev and Sivic, 2017.
    """

    def __init__(self, width: int, clusters: int, options: LayerOptions, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.assign = Projection(clusters, options)
        self.residuals = Residuals(width, clusters)

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        assignment = masked(ops.softmax(self.assign(x, valid, training=training)), valid)
        return unit_length(self.residuals(x, assignment))


class NeXtVLAD(keras.layers.Layer):
    """Each frame is widened to z and cut into groups; residuals are taken under σ(zA)_g softmax(BN(zW))_gk.

    Lin, Xiao and Fan, "NeXtVLAD: An Efficient Neural Network to Aggregate Frame-level Features", 2018.
    """

    def __init__(
        self, width: int, clusters: int, groups: int, expansion: int, options: LayerOptions, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.groups = groups
        self.clusters = clusters
        self.group_width = math.ceil(expansion * width / groups)
        self.expand = Linear(self.group_width * groups, options.lookup)
        self.attend = keras.layers.Dense(groups, activation="sigmoid", kernel_initializer=kernel_initializer())
        self.assign = Projection(groups * clusters, options)
        self.residuals = Residuals(self.group_width, clusters)
        self.output_norm = BatchNorm(options) if options.batch_norm else None

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        z = self.expand(x)
        rows = ops.shape(x)[1] * self.groups  # one for each group of each frame
        attention = ops.reshape(masked(self.attend(z), valid), (-1, rows, 1))
        logits = ops.reshape(self.assign(z, valid, training=training), (-1, rows, self.clusters))
        grouped = ops.reshape(z, (-1, rows, self.group_width))
        pooled = self.residuals(grouped, ops.softmax(logits) * attention)
        return pooled if self.output_norm is None else self.output_norm(pooled, training=training)


class PerFeature(keras.layers.Layer):
    """Pools each feature (rgb, audio) with a layer of its own, and joins the results."""

    def __init__(self, widths: Sequence[int], pools: Sequence[keras.layers.Layer], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.widths = tuple(widths)
        self.pools = list(pools)

    def call(self, x: Tensor, valid: Tensor | None = None, training: bool = False) -> Tensor:
        features = split_features(x, self.widths)
        pooled = [pool(feature, valid, training=training) for pool, feature in zip(self.pools, features, strict=True)]
        return ops.concatenate(pooled, axis=-1)
