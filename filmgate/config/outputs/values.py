"""The settings of outputs that are one value for each video."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat

from filmgate.config.outputs.base import OutputConfig
from filmgate.config.section import Share


class NumericalConfig(OutputConfig, output_type="numerical"):
    """A number for each video."""

    metrics = ("r2", "mse", "mae", "error")
    metrics_are_fractions = False

    loss: Literal["mse", "mae"] = "mse"
    """The loss of a numerical output, on its z-scores."""


class BinaryConfig(OutputConfig, output_type="binary"):
    """A yes or a no for each video."""

    metrics = ("ap", "accuracy")

    positive_class_weight: PositiveFloat = 1
    """How much more a true video counts than a false one."""
    robust_lambda: Share = 0
    """The loss l becomes (1 − this) l + this / 2."""
    confidence_penalty: NonNegativeFloat = 0
    """Adds this times the share by which a prediction's entropy falls short of the most it can be."""


class CategoryConfig(OutputConfig, output_type="category"):
    """One of some categories for each video."""

    metrics = ("top_1", "top_5")
