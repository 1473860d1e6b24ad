"""The config: its schema, one section a file, and how it is read."""

from filmgate.config.cluster import GPU, CacheConfig, ClusterConfig, Resources
from filmgate.config.data import SPLITS, USUAL_SHARE, YT8M_CLASSES, DataConfig, RecordFormat, Role, Split
from filmgate.config.gate import DriftConfig, GateConfig
from filmgate.config.loading import load_config, split_overrides
from filmgate.config.model import (
    FRAME_MODELS,
    Architecture,
    LookupConfig,
    ModelConfig,
    ModelType,
    Normalization,
    Sampling,
)
from filmgate.config.outputs import LABELS, OutputConfig
from filmgate.config.schema import WEBHOOK, Config
from filmgate.config.train import Decay, ScheduleConfig, TrainConfig
