"""Keras 3 models, in `keras.ops` alone."""

from typing import Any

import keras

from filmgate import storage
from filmgate.models.ensemble import model_class
from filmgate.models.heads.base import Head
from filmgate.models.linear import Linear
from filmgate.models.model import INPUTS, VideoModel
from filmgate.models.norm import LayerOptions
from filmgate.models.padding import Tensor
from filmgate.models.segments import SegmentModel


def load_model(uri: str) -> Any:
    """Opens a stored `.keras` file, on a disk or in a bucket."""
    with storage.fetched(uri) as path:
        return keras.models.load_model(path)
