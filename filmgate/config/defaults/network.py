"""The network that suits the kind and the amount of data."""

import math
from typing import Any, Protocol

import numpy as np
from pydantic import ValidationError

from filmgate.base.errors import InputError
from filmgate.config.defaults.sizes import MANY_VIDEOS, share_by_size, width_by_size
from filmgate.config.mistakes import explain
from filmgate.config.model import FRAME_MODELS, Architecture, ModelConfig, ModelType

SHORT_FRAMES = 30
"""Attention pooling is the default for clips up to this long. It has not been measured on longer ones."""
LONG_FRAMES = 60
"""From this mean length on, DBoF scores as well on evenly spaced frames as on random ones, and reads far less."""
MOST_NEIGHBOURS = 50_000
"""The most training videos that a model keeps. With more to train on, it keeps none unless it is told to."""


class FeatureLayout(Protocol):
    """What the defaults need to know of a video's features."""

    @property
    def kind(self) -> str:
        """`frame` if a video has a vector for each frame."""

    @property
    def width(self) -> int:
        """Of all the features together."""

    @property
    def is_extracted(self) -> bool:
        """Whether one of our encoders made the features from video files."""


def _preset(kind: ModelType, layout: FeatureLayout, videos: int, length: float) -> dict[str, Any]:
    """The model settings that suit a type of model on so many videos, whose mean frame count is `length`."""
    vlad = {"frames": 300, "sampling": "run", "activation": "linear", "hidden_gate": True}
    mean_frame_dropout = np.interp(np.log10(videos), [3.6, 4.25, 6.3], [0.5, 0.3, 0.1])
    mean_frame = {"input_dropout": round(float(mean_frame_dropout), 2)}
    mlp: dict[str, Any]
    if videos >= MANY_VIDEOS:
        dropout = np.interp(np.log10(videos), np.log10([MANY_VIDEOS, 2e4, 2e6]), [0.4, 0.3, 0.1])
        mlp = {
            "hidden": width_by_size(videos, 1024, 4096),
            "activation": "squared_relu",
            "input_dropout": round(float(dropout), 2),
        }
    else:
        mlp = mean_frame | {"hidden": 512, "activation": "silu"}
    presets: dict[ModelType, dict[str, Any]] = {
        "logistic": {"normalize": "centre", "input_dropout": 0.3} if layout.is_extracted else mean_frame,
        "probe": {"frames": 16, "sampling": "stride"},
        "moe": mean_frame | {"head": "moe"},
        "mlp": mlp | {"batch_norm": False, "layer_norm": True},
        "dbof": {
            "clusters": width_by_size(videos, 512, 4096),
            "hidden": width_by_size(videos, 512, 2048),
            "dropout": share_by_size(videos, 0.3, 0.1),
        },
        "netvlad": {
            **vlad,
            "clusters": width_by_size(videos, 16, 256),
            "hidden": width_by_size(videos, 256, 1024),
            "head": "moe",
            "output_gate": True,
        },
        "nextvlad": {
            **vlad,
            "normalize": "none",
            "clusters": width_by_size(videos, 16, 128),
            "pooled_dropout": 0.5,
            "hidden": width_by_size(videos, 256, 2048),
            "hidden_gate_reduction": 8,
        },
        "attention": {
            "frames": round(np.clip(length / 2, 2, 30)),
            "clusters": width_by_size(videos, 512, 1024),
            "hidden": width_by_size(videos, 512, 2048),
            "batch_norm": False,
            "layer_norm": True,
            "activation": "silu",
            "pooled_dropout": share_by_size(videos, 0.2),
            "dropout": 0.1,
        },
        "transformer": {
            "frames": 16,
            "sampling": "run",
            "clusters": width_by_size(videos, 128, 512),
            "batch_norm": False,
            "input_dropout": share_by_size(videos, 0.2),
            "pooled_dropout": share_by_size(videos, 0.2),
        },
        # The train split's statistics are of whole videos, and say little of how frames differ within one.
        "unet": {"normalize": "none", "input_dropout": 0.1},
    }
    # Moving statistics must settle within a short run.
    return presets[kind] | {"type": kind, "norm_momentum": share_by_size(videos, 0.9, 0.99)}


def _usual_type(config: ModelConfig, layout: FeatureLayout, videos: int, length: float, timed: bool) -> ModelType:
    """The best type of model for the data, among those on which all the given settings have an effect."""
    if layout.kind != "frame":
        return "mlp"
    best_first: list[ModelType]
    if timed:
        best_first = ["probe", "attention", "dbof"]
    elif layout.is_extracted and (videos >= MANY_VIDEOS or config.hidden):
        best_first = ["mlp", "dbof", "attention"]
    elif layout.is_extracted:
        best_first = ["probe", "logistic", "dbof", "attention"]
    elif videos >= MANY_VIDEOS and length <= SHORT_FRAMES:
        best_first = ["attention", "dbof"]
    else:
        best_first = ["dbof", "attention"]
    return next(filter(config.suits, best_first), "dbof")


def choose_architecture(
    config: ModelConfig, layout: FeatureLayout, videos: int, length: float = math.inf, timed: bool = False
) -> Architecture:
    """The network, with every choice made. `videos` counts the train split, and `length` is its mean frame count.

    It is `timed` if it is to find moments.
    """
    kind = config.type or _usual_type(config, layout, videos, length, timed)
    if kind in FRAME_MODELS and layout.kind != "frame" and (kind, layout.kind) != ("probe", "video"):
        advice = "Event tasks need frames." if kind == "unet" else "Use mlp, moe or logistic."
        raise InputError(f"model.type {kind} pools frames, but the data is {layout}. {advice}")
    try:  # with the type known, a setting may turn out to have no effect
        ModelConfig(**config.model_dump() | {"type": kind})
    except ValidationError as error:
        raise InputError(f"model: {explain(error, ModelConfig)}") from None
    settings = _preset(kind, layout, videos, length) | config.model_dump(exclude_none=True)
    architecture = Architecture(**settings)
    is_long = not timed and length >= max(LONG_FRAMES, 2 * architecture.frames)
    if is_long and kind == "dbof" and "sampling" not in settings:
        architecture = architecture.model_copy(update={"sampling": "stride"})

    obstacle = "to find moments" if timed else architecture.obstacle_to_neighbours(layout.width)
    if config.neighbours and obstacle:
        raise InputError(f"model.neighbours cannot be used {obstacle}")
    gains = kind in ("mlp", "attention") and MANY_VIDEOS <= videos <= MOST_NEIGHBOURS
    # A model of video files is made to be handed over, and its keys would say what each clip shows.
    if config.neighbours is None and gains and not (obstacle or layout.is_extracted):
        return architecture.model_copy(update={"neighbours": True})
    return architecture
