"""Scores videos with a model's export, which is what is served."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from filmgate import storage
from filmgate.data.fields import VideoBatch
from filmgate.registry.stored_model import EXPORT, StoredModel
from filmgate.runtime.errors import Failure
from filmgate.storage.tensorflow_paths import for_tensorflow

RECORDS = "serving_default"
TENSORS = "frames"
SEGMENTS = "segments"


class LoadedExport:
    def __init__(self, model: StoredModel) -> None:
        self.fields = model.card.fields
        with storage.fetched(model.path(EXPORT)) as folder, for_tensorflow(folder) as name:
            try:
                self._loaded = tf.saved_model.load(name)
            except (OSError, ValueError, DecodeError, tf.errors.OpError) as error:
                raise Failure(f"The export in {model.folder} is damaged: {str(error).partition(chr(10))[0]}") from None

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        """Each head's predictions. Those of the label head are `scores` [videos, classes]."""
        return self._call(TENSORS, clips)

    def segment_scores(self, clips: VideoBatch, segments: np.ndarray) -> np.ndarray:
        """[segments, classes], where each of `segments` is (video, start, length)."""
        return self._call(SEGMENTS, clips, segments=segments)["scores"]

    def top(self, records: Sequence[bytes]) -> dict[str, np.ndarray]:
        """From serialized records: `video_id`, the label head's `class_indexes` and `predictions`, and the rest."""
        outputs = self._loaded.signatures[RECORDS](example_bytes=tf.constant(records))
        return {name: values.numpy() for name, values in outputs.items()}

    def _call(self, name: str, clips: VideoBatch, **others: np.ndarray) -> dict[str, np.ndarray]:
        signature, given = self._loaded.signatures[name], {**clips.fields, **vars(clips), **others}
        _, specs = signature.structured_input_signature
        outputs = signature(**{key: tf.constant(given[key], spec.dtype) for key, spec in specs.items()})
        return {key: values.numpy() for key, values in outputs.items()}
