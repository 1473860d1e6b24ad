"""A pretrained encoder, loaded and ready to run."""

import threading
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
from safetensors import SafetensorError, safe_open

from filmgate.base.errors import InputError
from filmgate.encoders.cards import EncoderCard, ResNetShape, TransformerShape
from filmgate.encoders.checkpoint import Checkpoint
from filmgate.encoders.dinov2 import DINOv2
from filmgate.encoders.resnet import ResNet
from filmgate.encoders.siglip import SigLIP
from filmgate.encoders.sources import verified_weights
from filmgate.encoders.whisper import Whisper
from filmgate.hardware.cuda import preload_cuda
from filmgate.media.settings import ImagePreparation, SoundPreparation

CPU_BATCH = {"siglip": 4, "dinov2": 1, "resnet": 1, "whisper": 1}
"""A CPU's kernels round the rows at the ragged end of a block differently, so a place in the batch can change a
frame's last digits. Only SigLIP gains much from a batch, and its 4 × 196 tokens leave no such end."""

GPU_BATCH = 64


def has_accelerator() -> bool:
    return any(not device.lower().startswith("cpu") for device in keras.distribution.list_devices())


class Encoder:
    """Runs a card's model on batches of one shape.

    So the model is traced once, and an input's result does not depend on what it is batched with. Threads may share it.
    """

    def __init__(self, card: EncoderCard, batch_size: int | None = None) -> None:
        """Refuses weights whose hash is not the card's."""
        if keras.backend.backend() == "tensorflow":
            preload_cuda()
        path = verified_weights(card)
        try:
            self.model = _build(card, path)
        except (SafetensorError, ValueError) as error:
            advice = "It is damaged, or does not belong with its config: delete it, and fetch it again."
            raise InputError(f"The weights of {card.name} cannot be loaded from {path}: {error}. {advice}") from error
        accelerated = has_accelerator()
        # On a CPU, TensorFlow's XLA takes seconds to compile, and makes convolutions slower.
        self.model.jit_compile = accelerated or keras.backend.backend() == "jax"
        self.batch_size = batch_size or (GPU_BATCH if accelerated else CPU_BATCH[card.family])
        self._lock = threading.Lock()

    def __call__(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """N prepared frames to float32 [N, width], or N spectrograms to [N, steps, width]."""
        results = []
        for start in range(0, len(inputs), self.batch_size):
            some = inputs[start : start + self.batch_size]
            batch = np.zeros((self.batch_size, *some[0].shape), some[0].dtype)
            np.stack(some, out=batch[: len(some)])
            with self._lock:
                results.append(self.model.predict_on_batch(batch)[: len(some)])
        return np.concatenate(results)


def _build(card: EncoderCard, path: Path) -> keras.Model:
    with safe_open(path, "numpy") as file:
        weights = Checkpoint(file, frozenset(file.keys()))
        match card.family, card.shape, card.preparation:
            case "siglip", TransformerShape() as shape, ImagePreparation() as images:
                return SigLIP(weights, shape, images)
            case "dinov2", TransformerShape() as shape, ImagePreparation() as images:
                return DINOv2(weights, shape, images)
            case "resnet", ResNetShape() as stages, ImagePreparation() as images:
                return ResNet(weights, stages, images)
            case "whisper", TransformerShape() as shape, SoundPreparation():
                return Whisper(weights, shape)
    raise ValueError(f"the card is not that of a {card.family} model")
