"""Scores videos with a model's export, which is what is served."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from filmgate import storage
from filmgate.base.errors import Failure
from filmgate.data import Layout, VideoBatch
from filmgate.hardware.cuda import preload_cuda
from filmgate.inference.old_exports import current_signatures
from filmgate.registry import EXPORT, StoredModel
from filmgate.storage.tensorflow_paths import for_tensorflow

RECORDS = "serving_default"
TENSORS = "frames"


def _load(folder: str) -> Any:
    """TensorFlow may warn as it loads, through absl, which first gives the root logger a handler if it has none.

    That handler is taken away again. With it, the process's own `logging.basicConfig` would do nothing.
    """
    was_unconfigured = not logging.root.handlers
    try:
        return tf.saved_model.load(folder)
    finally:
        if was_unconfigured:
            logging.root.handlers.clear()


class LoadedExport:
    """A `Scorer` of frames in the model's own layout, or in a given one that holds at least its features."""

    def __init__(self, model: StoredModel, layout: Layout | None = None) -> None:
        preload_cuda()
        self.model, self.fields, own = model, model.card.fields, model.card.layout
        self._columns = layout.columns_of(own) if layout and layout != own else slice(None)
        with storage.fetched(model.path(EXPORT)) as folder, for_tensorflow(folder) as name:
            try:
                self._loaded = _load(name)
            except (OSError, ValueError, DecodeError, tf.errors.OpError) as error:
                raise Failure(f"The export in {model.folder} is damaged: {str(error).partition(chr(10))[0]}") from None
        self._signatures = current_signatures(self._loaded.signatures)

    def inputs(self, signature: str) -> dict[str, tf.TensorSpec]:
        return self._signatures[signature].structured_input_signature[1]

    def results(self, signature: str) -> dict[str, tf.TensorSpec]:
        return self._signatures[signature].structured_outputs

    @property
    def signatures(self) -> list[str]:
        return list(self._signatures)

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        """Every head's predictions, by name."""
        return self.call(TENSORS, clips)

    def from_records(self, records: Sequence[bytes]) -> dict[str, np.ndarray]:
        """The outputs of the default signature, which takes serialized records."""
        return self.run(RECORDS, {"example_bytes": records})

    def call(self, signature: str, clips: VideoBatch, **own: np.ndarray) -> dict[str, np.ndarray]:
        frames = clips.frames[..., self._columns]
        return self.run(signature, {**clips.fields, "frames": frames, "lengths": clips.lengths, **own})

    def run(self, signature: str, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Any of `given` that the signature does not take is ignored."""
        tensors = {key: tf.constant(given[key], spec.dtype) for key, spec in self.inputs(signature).items()}
        return {key: values.numpy() for key, values in self._signatures[signature](**tensors).items()}
