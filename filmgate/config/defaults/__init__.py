"""Fills in the model and training settings that the config leaves unset, from the kind and the amount of data.

Fingerprints cover the filled-in values. So a better default reaches every project, as a candidate for the gate.
"""

from collections.abc import Mapping
from typing import Any

from filmgate.config.data import Split
from filmgate.config.defaults.network import MOST_NEIGHBOURS, FeatureLayout, choose_architecture
from filmgate.config.defaults.training import (
    MOST_WINDOWS,
    PROBE_L2,
    Plan,
    choose_training,
    fine_tuning_config,
    make_plan,
)
from filmgate.config.schema import Config


def resolved_settings(
    config: Config, layout: FeatureLayout, videos: Mapping[Split, int], frames: Mapping[Split, int], timed: bool
) -> list[Any]:
    """What a config's model and training come to on some data, for a fingerprint. The counts are by split."""
    mean_length = frames["train"] / videos["train"]
    architecture = choose_architecture(config.resolved_model, layout, videos["train"], mean_length, timed)
    training = choose_training(config.resolved_train, architecture, frames if timed else videos)
    return [
        architecture.cache_key(),
        training.cache_key(),
        make_plan(training, architecture, videos["train"], devices=1),
    ]
