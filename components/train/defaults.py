"""Fills in what the config leaves unset, from the kind and the amount of data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from filmgate.config.mistakes import explain
from filmgate.config.model import FRAME_MODELS, Architecture, ModelConfig, ModelType
from filmgate.config.train import TrainConfig
from filmgate.errors import Refusal
from filmgate.records.layout import Layout


def _by_size(videos: int, small: float, large: float) -> float:
    """`small` up to 20,000 videos, `large` from 2 million, and a line in log(videos) between them."""
    return float(np.interp(np.log10(videos), np.log10([2e4, 2e6]), [small, large]))


def _width(videos: int, small: int, large: int) -> int:
    return 2 ** round(_by_size(videos, np.log2(small), np.log2(large)))


def _preset(kind: ModelType, videos: int) -> dict[str, Any]:
    def fading(small: float, large: float = 0) -> float:
        return round(_by_size(videos, small, large), 2)

    whole_video = {"frames": 300, "sampling": "run", "hidden_gate": True}
    presets: dict[ModelType, dict[str, Any]] = {
        "logistic": {"input_dropout": fading(0.2)},
        "moe": {"input_dropout": fading(0.2), "head": "moe"},
        "mlp": {
            "input_dropout": fading(0.2),
            "hidden": _width(videos, 1024, 4096),
            "activation": "gelu",
            "dropout": fading(0.3, 0.1),
        },
        "dbof": {
            "clusters": _width(videos, 512, 4096),
            "hidden": _width(videos, 512, 2048),
            "dropout": fading(0.3, 0.1),
        },
        "netvlad": whole_video
        | {"clusters": 256, "hidden": 1024, "activation": "linear", "head": "moe", "output_gate": True},
        "nextvlad": whole_video
        | {
            "normalize": "none",
            "clusters": 128,
            "pooled_dropout": 0.5,
            "hidden": 2048,
            "activation": "linear",
            "hidden_gate_reduction": 8,
        },
    }
    # Moving statistics must settle within a short run.
    return presets[kind] | {"type": kind, "norm_momentum": fading(0.9, 0.99)}


def choose_architecture(config: ModelConfig, layout: Layout, videos: int) -> Architecture:
    kind = config.type or ("dbof" if layout.kind == "frame" else "mlp")
    if kind in FRAME_MODELS and layout.kind != "frame":
        raise Refusal(f"model.type {kind} pools frames, but the data is {layout}. Use mlp, moe or logistic.")
    try:
        ModelConfig(**config.model_dump() | {"type": kind})
    except ValidationError as error:
        raise Refusal(f"model: {explain(error, ModelConfig).removeprefix('config: ')}") from None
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
    weight_decay: float

    @property
    def epochs(self) -> int:
        return -(-self.steps // self.epoch_steps)


def make_plan(config: TrainConfig, design: Architecture, videos: int, devices: int) -> Plan:
    if videos < devices:
        raise Refusal(
            f"The train split has {videos} videos, fewer than the {devices} devices that share a batch"
        )
    vlad = design.type in ("netvlad", "nextvlad")
    scale = devices if config.scaling == "more" else 1
    wanted = config.batch_size or min(
        160 if vlad else _width(videos, 256, 1024), 2 ** max(4, (videos // 32).bit_length() - 1)
    )
    batch_size = max(1, min(wanted * scale, videos) // devices) * devices
    epoch_steps = min(videos // batch_size, config.max_steps_per_epoch or videos)
    steps = config.steps or epoch_steps * (config.epochs or 10)
    warmup = config.schedule.warmup_steps
    decay = config.weight_decay if config.weight_decay is not None else _by_size(videos, 0.1, 0.01)
    return Plan(
        batch_size=batch_size,
        epoch_steps=epoch_steps,
        steps=steps,
        warmup_steps=min(steps // 10, 2000) if warmup is None else warmup,
        learning_rate=config.learning_rate or (2e-4 if vlad else _by_size(videos, 3e-3, 1e-3)),
        rate_scale=scale,
        weight_decay=decay if config.optimizer == "adamw" else 0,
    )
