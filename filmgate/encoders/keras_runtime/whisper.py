"""Whisper's encoder. Radford et al., "Robust Speech Recognition via Large-Scale Weak Supervision", 2022."""

import keras

from filmgate.encoders.cards import TransformerShape
from filmgate.encoders.checkpoint import Checkpoint
from filmgate.encoders.keras_runtime import layers
from filmgate.encoders.keras_runtime.layers import Tensor


class Whisper(keras.Model):
    """Two convolutions and a transformer: log-mel [windows, steps, mel bins] to [windows, steps / 2, width]."""

    def __init__(self, weights: Checkpoint, shape: TransformerShape) -> None:
        super().__init__(dtype="float32")
        weights = weights.within("model") / "encoder"
        self.widen = layers.Convolution(weights.affine("conv1"))
        self.shorten = layers.Convolution(weights.affine("conv2"), stride=2)
        self.positions = layers.frozen(weights["embed_positions.weight"])
        self.blocks = [_block(weights / f"layers.{index}", shape) for index in range(shape.depth)]
        self.norm = layers.LayerNorm(weights / "layer_norm", shape.epsilon)
        self.built = True

    def call(self, spectrograms: Tensor) -> Tensor:
        x = layers.gelu(self.widen(spectrograms))
        x = layers.gelu(self.shorten(x)) + self.positions
        for block in self.blocks:
            x = block(x)
        return self.norm(x)


def _block(weights: Checkpoint, shape: TransformerShape) -> layers.TransformerBlock:
    return layers.TransformerBlock(
        shape,
        norms=[weights / "self_attn_layer_norm", weights / "final_layer_norm"],
        attention=[weights.affine(f"self_attn.{name}_proj") for name in ("q", "k", "v", "out")],
        mlp=[weights.affine("fc1"), weights.affine("fc2")],
    )
