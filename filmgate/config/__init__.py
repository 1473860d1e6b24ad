"""The config: its schema, one section a file, and how it is read."""

from filmgate.config.loading import load_config
from filmgate.config.schema import Config

__all__ = ["Config", "load_config"]
