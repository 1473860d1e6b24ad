"""The hardware that is compiled into the pipeline."""

from pydantic import Field, NonNegativeInt

from filmgate.config.section import Section


class Resources(Section):
    """What one pod asks for."""

    gpus: NonNegativeInt = 0
    """GPUs for each pod."""
    memory: str | None = Field(None, pattern=r"^\d+(\.\d+)?[KMGT]i?$")
    """Memory, such as `32Gi`."""


class TrainResources(Resources):
    """What each training pod asks for."""

    gpus: NonNegativeInt = 1
    """GPUs for each pod."""


class ClusterConfig(Section):
    """Hardware on a cluster. A local run ignores it, and uses what the machine has."""

    train: TrainResources = TrainResources()
    evaluate: Resources = Resources()
