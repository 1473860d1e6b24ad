"""Fills in what the config leaves unset, from the kind and the amount of data."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from filmgate.config import FRAME_MODELS, Architecture, Decay, ModelConfig, ModelType, ScheduleConfig, TrainConfig
from filmgate.config.mistakes import explain
from filmgate.data import Layout
from filmgate.runtime import InputError

T = TypeVar("T")

CHUNKS_A_BATCH = 32
"""Whatever the amount of data, so that memory does not grow with it."""


def _by_size(videos: int, small: float, large: float) -> float:
    """`small` up to 20,000 videos, `large` from 2 million, and a line in log(videos) between them."""
    return float(np.interp(np.log10(videos), np.log10([2e4, 2e6]), [small, large]))


def _width(videos: int, small: int, large: int) -> int:
    return 2 ** round(_by_size(videos, np.log2(small), np.log2(large)))


def _preset(kind: ModelType, videos: int) -> dict[str, Any]:
    def fading(small: float, large: float = 0) -> float:
        return round(_by_size(videos, small, large), 2)

    whole_video = {"frames": 300, "sampling": "run", "activation": "linear", "hidden_gate": True}
    mean_frame = {"input_dropout": round(float(np.interp(np.log10(videos), [3.6, 4.25, 6.3], [0.5, 0.3, 0.1])), 2)}
    presets: dict[ModelType, dict[str, Any]] = {
        "logistic": mean_frame,
        "moe": mean_frame | {"head": "moe"},
        "mlp": mean_frame
        | {"hidden": _width(videos, 512, 4096), "activation": "silu", "batch_norm": False, "layer_norm": True},
        "dbof": {
            "clusters": _width(videos, 512, 4096),
            "hidden": _width(videos, 512, 2048),
            "dropout": fading(0.3, 0.1),
        },
        "netvlad": whole_video
        | {
            "clusters": _width(videos, 16, 256),
            "hidden": _width(videos, 256, 1024),
            "head": "moe",
            "output_gate": True,
        },
        "nextvlad": whole_video
        | {
            "normalize": "none",
            "clusters": _width(videos, 16, 128),
            "pooled_dropout": 0.5,
            "hidden": _width(videos, 256, 2048),
            "hidden_gate_reduction": 8,
        },
        # The train split's statistics are of whole videos, and say little of how frames differ within one.
        "unet": {"normalize": "none", "input_dropout": 0.1},
    }
    # Moving statistics must settle within a short run.
    return presets[kind] | {"type": kind, "norm_momentum": fading(0.9, 0.99)}


def choose_architecture(config: ModelConfig, layout: Layout, videos: int) -> Architecture:
    kind = config.type or ("dbof" if layout.kind == "frame" else "mlp")
    if kind in FRAME_MODELS and layout.kind != "frame":
        advice = "Event tasks need frames." if kind == "unet" else "Use mlp, moe or logistic."
        raise InputError(f"model.type {kind} pools frames, but the data is {layout}. {advice}")
    try:
        ModelConfig(**config.model_dump() | {"type": kind})
    except ValidationError as error:
        raise InputError(f"model: {explain(error, ModelConfig)}") from None
    return Architecture(**_preset(kind, videos) | config.model_dump(exclude_none=True))


@dataclass(frozen=True)
class Plan:
    """The numbers of one run."""

    batch_size: int
    """Videos a step, over all devices."""
    epoch_steps: int
    steps: int
    warmup_steps: int
    learning_rate: float
    """For one device's batch, under `more` scaling."""
    rate_scale: int
    decay: Decay
    weight_decay: float
    ema: float

    @property
    def epochs(self) -> int:
        return -(-self.steps // self.epoch_steps)


def make_plan(config: TrainConfig, architecture: Architecture, videos: int, devices: int) -> Plan:
    if videos < devices:
        raise InputError(f"The train split has {videos} videos, fewer than the {devices} devices that share a batch")
    vlad = architecture.type in ("netvlad", "nextvlad")
    scale = devices if config.scaling == "more" else 1
    few_videos = 2 ** max(4, (videos // 32).bit_length() - 1)
    usual = CHUNKS_A_BATCH if architecture.keeps_time else min(160 if vlad else _width(videos, 256, 1024), few_videos)
    wanted = config.batch_size or usual
    batch_size = max(1, min(wanted * scale, videos) // devices) * devices
    pass_steps = videos // batch_size
    epoch_steps = config.steps_per_epoch or pass_steps
    passes = 6 if architecture.reads_frames else 10
    steps = config.steps or epoch_steps * (config.epochs or min(max(passes, 250 // pass_steps), 30))
    rate = config.learning_rate or _by_size(videos, 2e-3, 2e-4 if vlad else 1e-3)

    # A moving average of the weights beats a decay, but batch statistics would not match it.
    averaged = config.schedule.decay is None and config.ema != 0 and not architecture.reads_frames
    # The weights forget in four passes, so decay is strong on little data and all but gone on much.
    weight_decay = min(1 / (4 * pass_steps * rate * scale), 3) if config.optimizer == "adamw" else 0
    return Plan(
        batch_size=batch_size,
        epoch_steps=epoch_steps,
        steps=steps,
        warmup_steps=_given(config.schedule.warmup_steps, min(steps // 20, 2000)),
        learning_rate=rate,
        rate_scale=scale,
        decay=config.schedule.decay or ("constant" if averaged else "cosine"),
        weight_decay=_given(config.weight_decay, weight_decay),
        ema=_given(config.ema, float(np.clip(1 - 4 / steps, 0, 0.9995)) if averaged else 0),
    )


def fine_tuning_config(config: TrainConfig, epochs: int, learning_rate: float) -> TrainConfig:
    """The second phase keeps the optimizer and the machinery, and has a short schedule of its own."""
    own = {
        "epochs": epochs,
        "learning_rate": learning_rate,
        "schedule": ScheduleConfig(decay="cosine"),
        "weight_decay": 0,
        "ema": 0,
    }
    return config.model_copy(update=dict.fromkeys(("steps", "steps_per_epoch", "profile_steps")) | own)


def _given(value: T | None, default: T) -> T:
    return default if value is None else value
