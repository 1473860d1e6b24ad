"""Scores videos with a model's export, which is what is served."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from filmgate import storage
from filmgate.stored_model import EXPORT, StoredModel

RECORDS = "serving_default"
TENSORS = "frames"
SEGMENTS = "segments"


class Served:
    def __init__(self, model: StoredModel) -> None:
        with storage.fetched(model.path(EXPORT)) as folder:
            self._loaded = tf.saved_model.load(str(folder))

    def scores(self, frames: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """[videos, classes] from raw, padded `frames` [videos, time, width]."""
        signature = self._loaded.signatures[TENSORS]
        return signature(frames=tf.constant(frames), lengths=tf.constant(lengths, tf.int32))["scores"].numpy()

    def segment_scores(self, frames: np.ndarray, lengths: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """[segments, classes], where each of `segments` is (video, start, length)."""
        places = {"lengths": tf.constant(lengths, tf.int32), "segments": tf.constant(segments, tf.int32)}
        return self._loaded.signatures[SEGMENTS](frames=tf.constant(frames), **places)["scores"].numpy()

    def top(self, records: Sequence[bytes]) -> dict[str, np.ndarray]:
        """`video_id`, `class_indexes` and `predictions` from serialized records."""
        outputs = self._loaded.signatures[RECORDS](example_bytes=tf.constant(records))
        return {name: values.numpy() for name, values in outputs.items()}
