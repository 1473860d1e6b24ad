"""How the settings that no manifest holds reach the steps that need them.

A local run puts them in its steps' environment. On a cluster, such a step reads the config itself.
"""

import os
from typing import Self

from pydantic import BaseModel

from filmgate.config import Config, load_config, split_overrides
from filmgate.runs.step import reporting

_VARIABLE = "FILMGATE_PRIVATE_SETTINGS"


class PrivateSettings(BaseModel):
    """The values that a config leaves out when it is serialised."""

    webhook: str | None = None
    beam: tuple[str, ...] = ()
    tracking_uri: str | None = None

    @classmethod
    def of(cls, config: Config) -> Self:
        """The private settings of a config that was loaded from the user's own file."""
        tracking_uri = config.tracking.uri if config.tracking else None
        return cls(webhook=config.webhook, beam=config.preprocess.beam, tracking_uri=tracking_uri)

    @classmethod
    def of_step(cls, config: str, overrides: str) -> Self:
        """A step's private settings, given the run's `config` and `overrides` parameters."""
        if _VARIABLE in os.environ:
            return cls.from_environment()
        return cls.of(load_config(config, split_overrides(overrides)))

    @classmethod
    def from_environment(cls) -> Self:
        """The private settings that this process was handed. Outside a step they are all empty."""
        return cls.model_validate_json(os.environ.get(_VARIABLE, "{}"))

    def environment(self) -> dict[str, str]:
        """The environment variables that hand these to a process."""
        return {_VARIABLE: self.model_dump_json()}


def load_private_settings(config: str, overrides: str) -> None:
    """Makes the run's private settings those of this step's process, where the Beam runner finds them."""
    with reporting():
        os.environ.update(PrivateSettings.of_step(config, overrides).environment())
