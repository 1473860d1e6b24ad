"""A pretrained encoder, loaded by one of the runtimes and ready to run."""

import threading
from collections.abc import Sequence

import numpy as np

from filmgate.encoders.cards import EncoderCard
from filmgate.encoders.keras_runtime import KerasRuntime
from filmgate.encoders.runtime import Runtime
from filmgate.encoders.sources import verified_weights

RUNTIMES: list[type[Runtime]] = [KerasRuntime]
"""An encoder runs on the last of these that supports it. The first supports them all."""


class Encoder:
    """Runs a card's network on batches of one shape, padding the last with zeros.

    So a runtime compiles it once, and an input's result does not depend on its batch. Threads may share it.
    """

    def __init__(self, card: EncoderCard, batch_size: int | None = None) -> None:
        """Refuses weights whose hash is not the card's. With no `batch_size`, the runtime chooses it."""
        supporting = [runtime for runtime in RUNTIMES if runtime.supports(card)]
        self.runtime = supporting[-1](card, verified_weights(card))
        self.batch_size = batch_size or self.runtime.batch_size
        self._lock = threading.Lock()

    def __call__(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """N prepared frames to float32 [N, width], or N spectrograms to [N, steps, width]."""
        results = []
        for start in range(0, len(inputs), self.batch_size):
            chunk = inputs[start : start + self.batch_size]
            batch = np.zeros((self.batch_size, *chunk[0].shape), chunk[0].dtype)
            np.stack(chunk, out=batch[: len(chunk)])
            with self._lock:
                outputs = self.runtime.run(batch)
            results.append(outputs[: len(chunk)])
        return np.concatenate(results)
