"""Gives a stored export of any release the signatures that an export has today."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from filmgate.inference.signatures import INDEXED_SEGMENTS, SEGMENTS_BY_VIDEO


def current_signatures(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Takes a loaded SavedModel's signatures, and returns those to offer, by name."""
    signatures = dict(stored)
    indexed = signatures.pop(INDEXED_SEGMENTS, None)
    if indexed is not None and SEGMENTS_BY_VIDEO not in signatures:
        signatures[SEGMENTS_BY_VIDEO] = _by_video(indexed)
    return signatures


def _by_video(indexed: Any) -> Any:
    """`segments_by_video` for an export of format 1, which has only the indexed signature."""

    def by_video(**tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        videos = tf.shape(tensors["segments"])[0]
        count = tf.shape(tensors["segments"])[1]
        owners = tf.repeat(tf.range(videos), count)
        # Padding has a length of 0, which the indexed signature cannot take.
        segments = tf.maximum(tf.reshape(tensors["segments"], (-1, 2)), [0, 1])
        tensors["segments"] = tf.concat([owners[:, None], segments], axis=1)
        scores = indexed(**tensors)["scores"]
        return {"scores": tf.reshape(scores, (videos, count, scores.shape[-1] or -1))}

    _, indexed_specs = indexed.structured_input_signature
    specs = indexed_specs | {"segments": tf.TensorSpec((None, None, 2), tf.int32, "segments")}
    return tf.function(by_video, autograph=False).get_concrete_function(**specs)
