"""Loads a checkpoint, provided that it is of the model that the settings describe."""

from collections.abc import Sequence
from typing import Any
from zipfile import BadZipFile

from filmgate.config.model import Architecture
from filmgate.garden.model_dir import require_same
from filmgate.models import VideoModel, load_model
from filmgate.runtime.errors import InputError


def model_facts(architecture: Architecture, widths: Sequence[int], classes: int) -> dict[str, Any]:
    """What gives a model's weights their shapes and their meaning."""
    return architecture.shapes() | {"feature_sizes": list(widths), "num_classes": classes}


def load_checkpoint(uri: str, facts: dict[str, Any]) -> VideoModel:
    try:
        model = load_model(uri)
    except (ValueError, KeyError, FileNotFoundError, BadZipFile):
        model = None
    if not isinstance(model, VideoModel):
        raise InputError(f"{uri} is damaged, or is not one of filmgate's checkpoints")
    advice = "Give the model settings that it was trained with."
    require_same(model_facts(model.architecture, model.widths, model.classes), facts, uri, advice)
    return model
