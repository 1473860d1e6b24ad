"""Keras 3 models, in `keras.ops` alone. Import this package before loading a stored `.keras` file."""

from typing import Any

import keras

from filmgate import storage
from filmgate.models.model import VideoModel
from filmgate.tasks.segments.model import SegmentModel

__all__ = ["SegmentModel", "VideoModel", "load_model"]


def load_model(uri: str) -> Any:
    with storage.fetched(uri) as path:
        return keras.models.load_model(path)
