"""Builds the Keras model that an encoder's card describes."""

from pathlib import Path

import keras

from filmgate.encoders.cards import EncoderCard, ResNetShape, TransformerShape
from filmgate.encoders.checkpoint import Checkpoint, open_checkpoint
from filmgate.encoders.keras_runtime.dinov2 import DINOv2
from filmgate.encoders.keras_runtime.resnet import ResNet
from filmgate.encoders.keras_runtime.siglip import SigLIP
from filmgate.encoders.keras_runtime.whisper import Whisper
from filmgate.hardware.cuda import preload_cuda
from filmgate.media.settings import ImagePreparation, SoundPreparation


def has_accelerator() -> bool:
    """Whether Keras's back end has any device but the CPU."""
    return any(not device.lower().startswith("cpu") for device in keras.distribution.list_devices())


def load_network(card: EncoderCard, weights: Path) -> keras.Model:
    """The card's model, with the values in the safetensors file `weights`."""
    backend = keras.backend.backend()
    if backend == "tensorflow":
        preload_cuda()
    with open_checkpoint(weights, card.name) as checkpoint:
        network = _build(card, checkpoint)
    # On a CPU, TensorFlow's XLA takes seconds to compile, and makes convolutions slower.
    network.jit_compile = has_accelerator() or backend == "jax"
    return network


def _build(card: EncoderCard, weights: Checkpoint) -> keras.Model:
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
