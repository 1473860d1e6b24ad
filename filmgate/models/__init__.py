"""Keras 3 models, in `keras.ops` alone. Import this package before loading a stored `model.keras`."""

from filmgate.models.model import VideoModel

__all__ = ["VideoModel"]
