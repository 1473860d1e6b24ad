"""The whole config."""

from pydantic import Field

from filmgate import storage
from filmgate.config.cache import CacheConfig
from filmgate.config.cluster import ClusterConfig
from filmgate.config.data import DataConfig, PreprocessConfig
from filmgate.config.gate import GateConfig
from filmgate.config.model import ModelConfig
from filmgate.config.section import Section
from filmgate.config.train import TrainConfig

WEBHOOK = "FILMGATE_WEBHOOK"


class Config(Section):
    """Only `data.train` is required."""

    incidental = frozenset({"registry", "webhook", "cache", "cluster"})

    registry: str | None = None
    """Where pushed models are kept. Unset, `registry` in the work folder."""
    webhook: str | None = Field(None, pattern=r"^https?://[^\s/]\S*$")
    """A URL to which each run posts how it ended. `FILMGATE_WEBHOOK` in the environment takes its place."""
    data: DataConfig
    preprocess: PreprocessConfig = PreprocessConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    gate: GateConfig = GateConfig()
    cache: CacheConfig = CacheConfig()
    cluster: ClusterConfig = ClusterConfig()

    def registry_in(self, workdir: str) -> str:
        return self.registry or storage.join(workdir, "registry")
