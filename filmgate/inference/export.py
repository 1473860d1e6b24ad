"""Scores videos with a model's export, which is what is served."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from filmgate import storage
from filmgate.data import Layout, VideoBatch
from filmgate.registry import EXPORT, StoredModel
from filmgate.runtime import Failure
from filmgate.runtime.tensorflow_setup import set_up_inference
from filmgate.storage.tensorflow_paths import for_tensorflow

RECORDS = "serving_default"
TENSORS = "frames"


class LoadedExport:
    """A `Scorer` of frames in the model's own layout, or in a given one that holds at least its features."""

    def __init__(self, model: StoredModel, layout: Layout | None = None) -> None:
        set_up_inference()
        self.model, self.fields, own = model, model.card.fields, model.card.layout
        self._columns = layout.columns_of(own) if layout and layout != own else slice(None)
        with storage.fetched(model.path(EXPORT)) as folder, for_tensorflow(folder) as name:
            try:
                self._loaded = tf.saved_model.load(name)
            except (OSError, ValueError, DecodeError, tf.errors.OpError) as error:
                raise Failure(f"The export in {model.folder} is damaged: {str(error).partition(chr(10))[0]}") from None

    def inputs(self, signature: str) -> dict[str, tf.TensorSpec]:
        return self._loaded.signatures[signature].structured_input_signature[1]

    def results(self, signature: str) -> dict[str, tf.TensorSpec]:
        return self._loaded.signatures[signature].structured_outputs

    @property
    def signatures(self) -> list[str]:
        return list(self._loaded.signatures)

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
        return {key: values.numpy() for key, values in self._loaded.signatures[signature](**tensors).items()}
