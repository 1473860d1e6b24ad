"""ResNet. He et al., "Deep Residual Learning for Image Recognition", 2015."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from filmgate.encoders.cards import ResNetShape
from filmgate.encoders.checkpoint import Affine, Checkpoint
from filmgate.encoders.keras_runtime import layers
from filmgate.encoders.keras_runtime.layers import Tensor
from filmgate.media.settings import ImagePreparation

NORM_EPSILON = 1e-5


class ResidualBlock(layers.Pretrained):
    """relu(shortcut(x) + convolutions(x)), with a relu between the convolutions."""

    def __init__(self, path: Sequence[layers.Convolution], shortcut: layers.Convolution | None) -> None:
        super().__init__()
        self.convolutions = list(path)
        self.shortcut = shortcut

    def call(self, x: Tensor) -> Tensor:
        skipped = x if self.shortcut is None else self.shortcut(x)
        for convolution in self.convolutions[:-1]:
            x = ops.relu(convolution(x))
        return ops.relu(self.convolutions[-1](x) + skipped)


class ResNet(keras.Model):
    """The last stage's output, averaged over the image: uint8 [frames, size, size, 3] to [frames, width]."""

    def __init__(self, weights: Checkpoint, shape: ResNetShape, preparation: ImagePreparation) -> None:
        super().__init__(dtype="float32")
        weights = weights.within("resnet")
        self.preparation = preparation
        stem = ("conv1", "bn1") if shape.naming == "timm" else _unit_names("embedder.embedder")
        self.stem = layers.Convolution(_folded(weights, *stem), stride=2)
        self.blocks = [
            _block(weights, shape, stage, index) for stage, depth in enumerate(shape.depths) for index in range(depth)
        ]
        self.built = True

    def call(self, pixels: Tensor) -> Tensor:
        x = ops.relu(self.stem(layers.standardize(pixels, self.preparation)))
        # After a relu, padding with zeros leaves every maximum as it is.
        x = ops.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        x = ops.max_pool(x, pool_size=3, strides=2, padding="valid", data_format="channels_last")
        for block in self.blocks:
            x = block(x)
        return ops.mean(x, axis=(1, 2))


def _block(weights: Checkpoint, shape: ResNetShape, stage: int, index: int) -> ResidualBlock:
    """Block `index` of a stage. Both count from 0."""
    length = 3 if shape.bottleneck else 2
    if shape.naming == "timm":
        weights = weights / f"layer{stage + 1}.{index}"
        path_names = [(f"conv{n + 1}", f"bn{n + 1}") for n in range(length)]
        shortcut_names = ("downsample.0", "downsample.1")
    else:
        weights = weights / f"encoder.stages.{stage}.layers.{index}"
        path_names = [_unit_names(f"layer.{n}") for n in range(length)]
        shortcut_names = _unit_names("shortcut")

    stage_stride = shape.first_stride if stage == 0 else 2
    stride = stage_stride if index == 0 else 1
    strided_place = 1 if shape.bottleneck and not shape.stride_first else 0
    path = []
    for place, names in enumerate(path_names):
        path.append(layers.Convolution(_folded(weights, *names), stride if place == strided_place else 1))

    shortcut = None
    if shortcut_names[0] in weights:
        shortcut = layers.Convolution(_folded(weights, *shortcut_names), stride)
    return ResidualBlock(path, shortcut)


def _unit_names(module: str) -> tuple[str, str]:
    """The names that transformers gives to a module's convolution and its batch norm."""
    return f"{module}.convolution", f"{module}.normalization"


def _folded(weights: Checkpoint, convolution: str, batch_norm: str) -> Affine:
    """A convolution and the batch norm after it, as one convolution."""
    kernel, bias = weights.affine(convolution)
    norm = weights / batch_norm
    scale = norm["weight"] / np.sqrt(norm["running_var"] + NORM_EPSILON)
    return Affine(kernel * scale, (bias - norm["running_mean"]) * scale + norm["bias"])
