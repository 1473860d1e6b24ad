"""What a search may change: the config's own space, or a usual one around the model's defaults."""

from collections.abc import Mapping
from typing import Any

import optuna

from filmgate.components.train.worker import Job
from filmgate.config import Config
from filmgate.config.defaults import make_plan
from filmgate.config.experiments import SearchRange, Space
from filmgate.config.loading import checked, merge, nested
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
RATE_FACTOR = 5
"""Rates are searched this many times below and above their defaults."""


def usual_space(defaults: Job) -> tuple[Space, dict[str, Any]]:
    """The space to search where the config gives none, and the default of each of its settings.

    `defaults` is a job that leaves `USUAL_KEYS` unset. The space has those of them that bear on its model.
    """
    model = defaults.architecture
    plan = make_plan(defaults.config, model, defaults.dataset.videos["train"], devices=1)
    rates = {"train.learning_rate": plan.learning_rate, "train.weight_decay": plan.weight_decay}
    dropouts = {"model.input_dropout": model.input_dropout}
    widths = {}
    if model.type in FRAME_POOLINGS:
        dropouts["model.pooled_dropout"] = model.pooled_dropout
        widths["model.clusters"] = model.clusters
    if len(model.hidden) == 1:
        dropouts["model.dropout"] = model.dropout
        widths["model.hidden"] = model.hidden[0]

    space: Space = {}
    for key, rate in rates.items():
        if rate:
            space[key] = SearchRange(low=rate / RATE_FACTOR, high=rate * RATE_FACTOR, log=True)
    for key, dropout in dropouts.items():
        space[key] = SearchRange(low=0.0, high=min(dropout + 0.3, 0.9))
    for key, width in widths.items():
        space[key] = [max(1, width // 2), width, 2 * width]
    values = rates | dropouts | widths
    return space, {key: values[key] for key in space}


def suggest(trial: optuna.Trial, space: Space) -> dict[str, Any]:
    """Draws a value for each setting in the space, by dotted key."""
    settings: dict[str, Any] = {}
    for key, values in space.items():
        if not isinstance(values, SearchRange):
            # Optuna stores only plain values, and a choice may be a list.
            settings[key] = values[trial.suggest_categorical(key, range(len(values)))]
        elif isinstance(values.low, int) and isinstance(values.high, int):
            settings[key] = trial.suggest_int(key, values.low, values.high, log=values.log)
        else:
            drawn = trial.suggest_float(key, values.low, values.high, log=values.log)
            settings[key] = float(f"{drawn:.3g}")
    return settings


def as_parameters(settings: Mapping[str, Any], space: Space) -> dict[str, Any]:
    """The Optuna parameters from which `suggest` would give these settings. A choice is its index in the list."""
    parameters = {}
    for key, values in space.items():
        parameters[key] = settings[key] if isinstance(values, SearchRange) else values.index(settings[key])
    return parameters


def with_settings(config: Config, settings: Mapping[str, Any]) -> Config:
    """The config with some settings, by dotted key, laid over it. Raises `InputError` if that is not valid."""
    merged = settings_in_full(config)
    for key, value in settings.items():
        merged = merge(merged, nested(key, value))
    return checked(merged, "tune.space")


def check_space(config: Config, space: Space) -> None:
    """Refuses a setting or a value that the config would, before any time goes to training."""
    for key, values in space.items():
        to_check = (values.low, values.high) if isinstance(values, SearchRange) else values
        for value in to_check:
            with_settings(config, {key: value})
