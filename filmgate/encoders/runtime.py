"""The interface between an encoder and the library that computes it."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from filmgate.encoders.cards import EncoderCard


class Runtime(ABC):
    """One encoder's network, loaded by one library. `encoder.RUNTIMES` lists the subclasses.

    Which runtime ran is in no fingerprint, so stored features mix with those of any other. A runtime's features must
    therefore agree with the others' to a cosine of 0.998.
    """

    batch_size: int = 1
    """The number of inputs a batch on which it runs best."""
    accelerated: bool = False
    """Whether it computes on a GPU or the like, and so leaves the CPU's cores to the decoder."""

    @classmethod
    @abstractmethod
    def supports(cls, card: EncoderCard) -> bool:
        """Whether it can run this encoder on this machine. Imports nothing slow."""

    @abstractmethod
    def __init__(self, card: EncoderCard, weights: Path) -> None:
        """Imports its library, and loads the network from `weights`, the card's verified safetensors file."""

    @abstractmethod
    def run(self, batch: np.ndarray) -> np.ndarray:
        """Encodes a batch. Every batch has the same shape, and calls never overlap.

        An image encoder takes uint8 [batch, size, size, 3], standardizes it by the card's mean and std, and returns
        float32 [batch, width]. A sound encoder takes float32 log-mel spectrograms, [batch, steps, mel bins], and
        returns float32 [batch, output steps, width].
        """
