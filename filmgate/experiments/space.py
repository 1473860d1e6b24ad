"""What a search may change: the config's own space, or a usual one around the model's defaults."""

from collections.abc import Mapping
from typing import Any

import optuna

from filmgate.components.train.worker import Job
from filmgate.config import Config
from filmgate.config.defaults import make_plan
from filmgate.config.experiments import Space, Span
from filmgate.config.loading import checked, merge
from filmgate.config.model import FRAME_POOLINGS
from filmgate.config.private import settings_in_full

USUAL_KEYS = (
    "train.learning_rate",
    "train.weight_decay",
    "model.input_dropout",
    "model.pooled_dropout",
    "model.dropout",
    "model.hidden",
    "model.clusters",
)
REACH = 5
"""Rates are searched this many times below and above their defaults."""


def usual_space(defaults: Job) -> tuple[Space, dict[str, Any]]:
    """From a job that leaves `USUAL_KEYS` unset: those that bear on its model, and the value that it has of each."""
    model = defaults.architecture
    plan = make_plan(defaults.config, model, defaults.dataset.videos["train"], devices=1)
    rates = {"train.learning_rate": plan.learning_rate, "train.weight_decay": plan.weight_decay}
    dropouts, widths = {"model.input_dropout": model.input_dropout}, {}
    if model.type in FRAME_POOLINGS:
        dropouts["model.pooled_dropout"], widths["model.clusters"] = model.pooled_dropout, model.clusters
    if len(model.hidden) == 1:
        dropouts["model.dropout"], widths["model.hidden"] = model.dropout, model.hidden[0]
    space: Space = {key: Span(low=x / REACH, high=x * REACH, log=True) for key, x in rates.items() if x}
    space |= {key: Span(low=0.0, high=min(x + 0.3, 0.9)) for key, x in dropouts.items()}
    space |= {key: [max(1, x // 2), x, 2 * x] for key, x in widths.items()}
    return space, {key: x for key, x in (rates | dropouts | widths).items() if key in space}


def suggest(trial: optuna.Trial, space: Space) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, values in space.items():
        if not isinstance(values, Span):
            # Optuna stores only plain values, and a choice may be a list.
            settings[key] = values[trial.suggest_categorical(key, range(len(values)))]
        elif isinstance(values.low, int) and isinstance(values.high, int):
            settings[key] = trial.suggest_int(key, values.low, values.high, log=values.log)
        else:
            settings[key] = float(f"{trial.suggest_float(key, values.low, values.high, log=values.log):.3g}")
    return settings


def as_parameters(settings: Mapping[str, Any], space: Space) -> dict[str, Any]:
    """What `suggest` would have had to draw."""
    return {key: settings[key] if isinstance(x, Span) else x.index(settings[key]) for key, x in space.items()}


def with_settings(config: Config, settings: Mapping[str, Any]) -> Config:
    """`settings` are by dotted key."""
    merged = settings_in_full(config)
    for key, value in settings.items():
        for name in reversed(key.split(".")):
            value = {name: value}
        merged = merge(merged, value)
    return checked(merged, "tune.space")


def check_space(config: Config, space: Space) -> None:
    """Refuses a setting or a value that the config would, before any time goes to training."""
    for key, values in space.items():
        for value in (values.low, values.high) if isinstance(values, Span) else values:
            with_settings(config, {key: value})
