"""DINOv2. Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision", 2023."""

import math

import keras
import numpy as np
from keras import ops

from filmgate.encoders.cards import TransformerShape
from filmgate.encoders.checkpoint import Checkpoint
from filmgate.encoders.keras_runtime import layers
from filmgate.encoders.keras_runtime.layers import Tensor
from filmgate.media.settings import ImagePreparation


class DINOv2(keras.Model):
    """A vision transformer's class token: uint8 [frames, size, size, 3] to [frames, width]."""

    def __init__(self, weights: Checkpoint, shape: TransformerShape, preparation: ImagePreparation) -> None:
        super().__init__(dtype="float32")
        weights = weights.within("dinov2")
        self.preparation = preparation
        self.patches = layers.Patches(weights.affine("embeddings.patch_embeddings.projection"))
        positions = weights["embeddings.position_embeddings"][0]
        self.class_token = layers.frozen(weights["embeddings.cls_token"] + positions[0])
        self.positions = layers.frozen(_resized_grid(positions[1:], preparation.size // self.patches.side))
        self.blocks = [_block(weights / f"encoder.layer.{index}", shape) for index in range(shape.depth)]
        self.norm = layers.LayerNorm(weights / "layernorm", shape.epsilon)
        self.built = True

    def call(self, pixels: Tensor) -> Tensor:
        x = self.patches(layers.standardize(pixels, self.preparation)) + self.positions
        class_tokens = ops.zeros_like(x[:, :1]) + self.class_token  # one for each frame
        x = ops.concatenate([class_tokens, x], axis=1)
        for block in self.blocks[:-1]:
            x = block(x)
        x = self.blocks[-1](x, keep=1)  # only the class token is needed
        return self.norm(x)[:, 0]


def _block(weights: Checkpoint, shape: TransformerShape) -> layers.TransformerBlock:
    """Each LayerScale is folded into the linear layer before it."""
    is_gated = shape.activation == "swiglu"
    up = "mlp.weights_in" if is_gated else "mlp.fc1"
    down = "mlp.weights_out" if is_gated else "mlp.fc2"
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
    """A square grid of embeddings, [old side², width] to [side², width], by PyTorch's bicubic rule."""
    old_side = math.isqrt(len(positions))
    centres = (np.arange(side)[:, None] + 0.5) * old_side / side - 0.5  # [side, 1], in the old grid
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)  # [side, 4]: the old cells nearest each
    shares = _bicubic_kernel(np.abs(centres - taps))
    one_hot_taps = np.eye(old_side)[taps.clip(0, old_side - 1)]
    matrix = np.einsum("it,itn->in", shares, one_hot_taps)  # [side, old side]: resizes one axis
    grid = positions.reshape(old_side, old_side, -1)
    resized = np.einsum("iy,jx,yxw->ijw", matrix, matrix, grid, optimize=True)
    return resized.reshape(side * side, -1).astype(np.float32)


def _bicubic_kernel(distance: np.ndarray) -> np.ndarray:
    """Keys's kernel with a = −0.75 and no antialiasing, as in PyTorch. Keras and Pillow take a = −0.5."""
    a = -0.75
    near = (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    far = a * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    return np.where(distance <= 1, near, far)
