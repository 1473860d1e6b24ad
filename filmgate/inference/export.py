"""Scores videos with a model's export, which is what is served."""

from collections.abc import Sequence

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

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        """Every head's predictions, by name."""
        return self.call(TENSORS, clips)

    def from_records(self, records: Sequence[bytes]) -> dict[str, np.ndarray]:
        """The outputs of the default signature, which takes serialized records."""
        outputs = self._loaded.signatures[RECORDS](example_bytes=tf.constant(records))
        return {name: values.numpy() for name, values in outputs.items()}

    def call(self, signature: str, clips: VideoBatch, **own: np.ndarray) -> dict[str, np.ndarray]:
        function, given = self._loaded.signatures[signature], {**clips.fields, "lengths": clips.lengths, **own}
        given["frames"] = clips.frames[..., self._columns]
        _, specs = function.structured_input_signature
        outputs = function(**{key: tf.constant(given[key], spec.dtype) for key, spec in specs.items()})
        return {key: values.numpy() for key, values in outputs.items()}
