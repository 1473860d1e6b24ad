"""ResNet. He et al., "Deep Residual Learning for Image Recognition", 2015."""

from collections.abc import Iterator, Sequence

import keras
import numpy as np
from keras import ops

from filmgate.encoders import layers
from filmgate.encoders.cards import ResNetShape
from filmgate.encoders.checkpoint import Affine, Checkpoint
from filmgate.encoders.layers import Tensor
from filmgate.media.settings import ImagePreparation

NORM_EPSILON = 1e-5


class ResidualBlock(layers.Pretrained):
    """relu(shortcut(x) + convolutions(x)), with a relu between the convolutions."""

    def __init__(self, path: Sequence[layers.Convolution], shortcut: layers.Convolution | None) -> None:
        super().__init__()
        self.convolutions, self.shortcut = list(path), shortcut

    def call(self, x: Tensor) -> Tensor:
        skipped = x if self.shortcut is None else self.shortcut(x)
        for convolution in self.convolutions[:-1]:
            x = ops.relu(convolution(x))
        return ops.relu(self.convolutions[-1](x) + skipped)


class ResNet(keras.Model):
    """The last stage's output, averaged over the image: uint8 [frames, size, size, 3] to [frames, width]."""

    def __init__(self, weights: Checkpoint, shape: ResNetShape, preparation: ImagePreparation) -> None:
        super().__init__(dtype="float32")
        weights, self.preparation = weights.within("resnet"), preparation
        stem = ("conv1", "bn1") if shape.naming == "timm" else _pair("embedder.embedder")
        self.stem = layers.Convolution(_folded(weights, *stem), stride=2)
        self.blocks = list(_blocks(weights, shape))
        self.built = True

    def call(self, pixels: Tensor) -> Tensor:
        x = ops.relu(self.stem(layers.standardize(pixels, self.preparation)))
        # After a relu, padding with zeros leaves every maximum as it is.
        x = ops.max_pool(ops.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), 3, 2, "valid", "channels_last")
        for block in self.blocks:
            x = block(x)
        return ops.mean(x, axis=(1, 2))


def _blocks(weights: Checkpoint, shape: ResNetShape) -> Iterator[ResidualBlock]:
    length = 3 if shape.bottleneck else 2
    strided = 1 if shape.bottleneck and not shape.stride_first else 0
    for stage, depth in enumerate(shape.depths):
        for index in range(depth):
            if shape.naming == "timm":
                block, skip = weights / f"layer{stage + 1}.{index}", ("downsample.0", "downsample.1")
                names = [(f"conv{n + 1}", f"bn{n + 1}") for n in range(length)]
            else:
                block, skip = weights / f"encoder.stages.{stage}.layers.{index}", _pair("shortcut")
                names = [_pair(f"layer.{n}") for n in range(length)]
            stride = 1 if index else 2 if stage else shape.first_stride
            yield ResidualBlock(
                [layers.Convolution(_folded(block, *names[n]), stride if n == strided else 1) for n in range(length)],
                layers.Convolution(_folded(block, *skip), stride) if skip[0] in block else None,
            )


def _pair(module: str) -> tuple[str, str]:
    return f"{module}.convolution", f"{module}.normalization"


def _folded(weights: Checkpoint, convolution: str, batch_norm: str) -> Affine:
    """A convolution and the batch norm after it, as one convolution."""
    (kernel, bias), norm = weights.affine(convolution), weights / batch_norm
    scale = norm["weight"] / np.sqrt(norm["running_var"] + NORM_EPSILON)
    return Affine(kernel * scale, (bias - norm["running_mean"]) * scale + norm["bias"])
