"""A measured value with its uncertainty."""

from pydantic import BaseModel, ConfigDict


class Estimate(BaseModel):
    """An exact value on the test videos, with a one-sided bound in each direction."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    value: float
    interval: tuple[float, float] | None = None
    """None where there are too few videos for one."""
