"""The batch, the rate and the length of training that suit a network and its data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from filmgate.base.errors import InputError
from filmgate.config.data import Split
from filmgate.config.defaults.sizes import MANY_VIDEOS, by_size, width_by_size
from filmgate.config.model import Architecture
from filmgate.config.section import Section
from filmgate.config.train import Decay, ScheduleConfig, TrainConfig

T = TypeVar("T")
S = TypeVar("S", bound=Section)

CHUNKS_A_BATCH = 32
"""Whatever the amount of data, so that memory does not grow with it."""
PROBE_STEPS = 600
"""The fewest steps for a linear model of an encoder's features."""
PROBE_L2 = 0.01
"""The `probe` model's penalty. Cross-validation chooses the scale of its input to suit it."""
PROBE_SMOOTHING = 0.1
"""Without it a softmax stops learning from a video once it has it right, and few videos are soon all right."""
MOST_WINDOWS = 1_000_000
"""The most windows that a model of moments is trained on."""
MIN_VIDEOS_TO_PICK_EPOCH = 200
"""On a smaller validate split, the epoch with the best score is mostly the luckiest one."""
PASSES_WITH_NEIGHBOURS = 0.88
"""The share of the usual passes that a model with neighbours takes, which saves the time of fitting them."""

_VLAD_MODELS = ("netvlad", "nextvlad")
_ATTENTION_MODELS = ("attention", "transformer")


def choose_training(
    config: TrainConfig, architecture: Architecture, videos: Mapping[Split, int], exclusive: bool = False
) -> TrainConfig:
    """The config, with the settings that particular models need filled in. `make_plan` fills in the rest.

    `videos` counts each split's examples, which for moments are its frames. `exclusive` says that there is a softmax.
    """
    if architecture.type == "probe":
        penalised = config.model_copy(update={"l2": config.l2 or PROBE_L2})
        if exclusive and not config.label_smoothing:
            penalised = penalised.model_copy(update={"label_smoothing": PROBE_SMOOTHING})
        if not (config.patience or architecture.hidden):
            penalised = _filled(penalised, {"keep": "last"})  # its loss has one minimum, which the last step is nearest
        return _for_linear_probe(penalised, videos, weight_decay=0)
    if architecture.type == "attention":
        return _filled(config, {"learning_rate": round(by_size(videos["train"], 4e-3, 1e-3), 4)})
    is_linear_probe = architecture.type == "logistic" and architecture.normalize == "centre"
    if is_linear_probe and videos["train"] < MANY_VIDEOS:
        return _for_linear_probe(config, videos, weight_decay=0.1)
    return config


def _for_linear_probe(config: TrainConfig, videos: Mapping[Split, int], weight_decay: float) -> TrainConfig:
    batch_size = config.batch_size or (64 if videos["train"] < 10 * MANY_VIDEOS else 256)
    chosen: dict[str, Any] = {"batch_size": batch_size, "learning_rate": 0.01}
    chosen["weight_decay"] = weight_decay if config.optimizer == "adamw" else None
    if not (config.epochs or config.steps or config.steps_per_epoch):
        # A linear model of correlated features takes many steps to converge, however few the videos are.
        steps = max(PROBE_STEPS, 10 * min(videos["train"], MOST_WINDOWS) // batch_size)
        chosen["steps"] = steps
        chosen["steps_per_epoch"] = math.ceil(steps / 10)
    if videos["validate"] < MIN_VIDEOS_TO_PICK_EPOCH and not config.patience:
        chosen["keep"] = "last"
    schedule = _filled(config.schedule, {"decay": "cosine"})
    return _filled(config.model_copy(update={"schedule": schedule}), chosen)


def _filled(section: S, chosen: Mapping[str, Any]) -> S:
    """The section, with the chosen value of each setting that it leaves unset."""
    unset = {name: value for name, value in chosen.items() if getattr(section, name) is None}
    return section.model_copy(update=unset)


@dataclass(frozen=True)
class Plan:
    """The numbers of one training run, with every default filled in."""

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
        """How many epochs the run has. The last may be short."""
        return math.ceil(self.steps / self.epoch_steps)


def make_plan(config: TrainConfig, architecture: Architecture, videos: int, devices: int) -> Plan:
    """The plan for training on so many videos, where so many devices share each batch."""
    if videos < devices:
        raise InputError(f"The train split has {videos} videos, fewer than the {devices} devices that share a batch")
    scale = devices if config.scaling == "more" else 1
    wanted_batch = scale * (config.batch_size or _usual_batch_size(architecture, videos))
    device_batch = max(1, min(wanted_batch, videos) // devices)
    batch_size = device_batch * devices

    pass_steps = videos // batch_size
    epoch_steps = config.steps_per_epoch or pass_steps
    epochs = config.epochs or _usual_epochs(architecture, videos, pass_steps)
    steps = config.steps or epoch_steps * epochs
    rate = config.learning_rate or by_size(videos, 2e-3, 2e-4 if architecture.type in _VLAD_MODELS else 1e-3)

    averaged = config.schedule.decay is None and config.ema != 0 and _suits_averaging(architecture)
    usual_decay: Decay = "constant" if averaged else "cosine"
    usual_ema = float(np.clip(1 - 4 / steps, 0, 0.9995)) if averaged else 0
    # The weights forget in a few passes, so decay is strong on little data and all but gone on much.
    memory_passes = by_size(videos, 2.2, 4) if architecture.type == "mlp" and videos >= MANY_VIDEOS else 4
    usual_weight_decay = min(1 / (memory_passes * pass_steps * rate * scale), 3) if config.optimizer == "adamw" else 0
    return Plan(
        batch_size=batch_size,
        epoch_steps=epoch_steps,
        steps=steps,
        warmup_steps=_given(config.schedule.warmup_steps, min(steps // 20, 2000)),
        learning_rate=rate,
        rate_scale=scale,
        decay=config.schedule.decay or usual_decay,
        weight_decay=_given(config.weight_decay, usual_weight_decay),
        ema=_given(config.ema, usual_ema),
    )


def _usual_batch_size(architecture: Architecture, videos: int) -> int:
    if architecture.keeps_time:
        return CHUNKS_A_BATCH
    for_model = 160 if architecture.type in _VLAD_MODELS else width_by_size(videos, 256, 1024)
    # The largest power of two that leaves 32 steps a pass, but at least 16.
    for_few_videos = 2 ** max(4, (videos // 32).bit_length() - 1)
    return min(for_model, for_few_videos)


def _usual_epochs(architecture: Architecture, videos: int, pass_steps: int) -> int:
    if architecture.type in _ATTENTION_MODELS:
        passes = round(by_size(videos, 14, 6))
    elif architecture.reads_frames:
        passes = 6
    else:
        passes = 10
    if architecture.neighbours:
        passes = round(PASSES_WITH_NEIGHBOURS * passes)
    # Little data gets more passes, to make about 250 steps.
    return min(max(passes, 250 // pass_steps), 30)


def _suits_averaging(architecture: Architecture) -> bool:
    """A moving average of the weights beats a decay of the rate, but batch statistics would not match it."""
    if architecture.type in _ATTENTION_MODELS:
        return not architecture.batch_norm
    return not architecture.reads_frames


def fine_tuning_config(config: TrainConfig, epochs: int, learning_rate: float) -> TrainConfig:
    """The config of fine-tuning: the first phase's optimizer and machinery, with a short schedule of its own."""
    changes = {
        "steps": None,
        "steps_per_epoch": None,
        "profile_steps": None,
        "epochs": epochs,
        "learning_rate": learning_rate,
        "schedule": ScheduleConfig(decay="cosine"),
        "weight_decay": 0,
        "ema": 0,
    }
    return config.model_copy(update=changes)


def _given(value: T | None, default: T) -> T:
    return default if value is None else value
