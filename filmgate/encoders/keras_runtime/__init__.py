"""The runtime that computes every family of encoder in Keras, on TensorFlow or JAX."""

from pathlib import Path

import numpy as np

from filmgate.encoders.cards import EncoderCard
from filmgate.encoders.runtime import Runtime

CPU_BATCH = {"siglip": 4, "dinov2": 1, "resnet": 1, "whisper": 1}
"""A CPU's kernels round the rows at the ragged end of a block differently, so a place in the batch can change a
frame's last digits. Only SigLIP gains much from a batch, and its 4 × 196 tokens leave no such end."""

GPU_BATCH = 64


class KerasRuntime(Runtime):
    """Runs an encoder in float32, on Keras's back end and its default device."""

    @classmethod
    def supports(cls, card: EncoderCard) -> bool:
        return True

    def __init__(self, card: EncoderCard, weights: Path) -> None:
        from filmgate.encoders.keras_runtime.networks import has_accelerator, load_network  # imports Keras

        self._network = load_network(card, weights)
        self.accelerated = has_accelerator()
        self.batch_size = GPU_BATCH if self.accelerated else CPU_BATCH[card.family]

    def run(self, batch: np.ndarray) -> np.ndarray:
        return self._network.predict_on_batch(batch)
