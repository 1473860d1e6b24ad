"""DINOv2. Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision", 2023."""

import math

import keras
import numpy as np
from keras import ops

from filmgate.encoders import layers
from filmgate.encoders.cards import TransformerShape
from filmgate.encoders.checkpoint import Checkpoint
from filmgate.encoders.layers import Tensor
from filmgate.media.settings import ImagePreparation


class DINOv2(keras.Model):
    """A vision transformer's class token: uint8 [frames, size, size, 3] to [frames, width]."""

    def __init__(self, weights: Checkpoint, shape: TransformerShape, preparation: ImagePreparation) -> None:
        super().__init__(dtype="float32")
        weights, self.preparation = weights.within("dinov2"), preparation
        self.patches = layers.Patches(weights.affine("embeddings.patch_embeddings.projection"))
        positions = weights["embeddings.position_embeddings"][0]
        self.class_token = layers.frozen(weights["embeddings.cls_token"] + positions[0])
        self.positions = layers.frozen(_resized_grid(positions[1:], preparation.size // self.patches.side))
        self.blocks = [_block(weights / f"encoder.layer.{index}", shape) for index in range(shape.depth)]
        self.norm = layers.LayerNorm(weights / "layernorm", shape.epsilon)
        self.built = True

    def call(self, pixels: Tensor) -> Tensor:
        x = self.patches(layers.standardize(pixels, self.preparation)) + self.positions
        x = ops.concatenate([ops.zeros_like(x[:, :1]) + self.class_token, x], axis=1)
        for block in self.blocks[:-1]:
            x = block(x)
        return self.norm(self.blocks[-1](x, keep=1))[:, 0]


def _block(weights: Checkpoint, shape: TransformerShape) -> layers.TransformerBlock:
    """Each LayerScale is folded into the linear layer before it."""
    up, down = ("mlp.weights_in", "mlp.weights_out") if shape.activation == "swiglu" else ("mlp.fc1", "mlp.fc2")
    return layers.TransformerBlock(
        shape,
        norms=[weights / "norm1", weights / "norm2"],
        attention=[
            *(weights.affine(f"attention.attention.{name}") for name in ("query", "key", "value")),
            weights.affine("attention.output.dense").scaled(weights["layer_scale1.lambda1"]),
        ],
        mlp=[weights.affine(up), weights.affine(down).scaled(weights["layer_scale2.lambda1"])],
    )


def _resized_grid(positions: np.ndarray, side: int) -> np.ndarray:
    """A square grid of embeddings, [n², width] to [side², width], by PyTorch's bicubic rule.

    That is Keys's kernel with a = −0.75 and no antialiasing, where Keras and Pillow take a = −0.5.
    """
    n, a = math.isqrt(len(positions)), -0.75
    centres = (np.arange(side)[:, None] + 0.5) * n / side - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(centres - taps)
    shares = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4))
    matrix = np.einsum("it,itn->in", shares, np.eye(n)[taps.clip(0, n - 1)])
    resized = np.einsum("iy,jx,yxw->ijw", matrix, matrix, positions.reshape(n, n, -1), optimize=True)
    return resized.reshape(side * side, -1).astype(np.float32)
