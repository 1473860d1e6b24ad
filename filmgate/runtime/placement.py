"""What a compiled pipeline tells its steps about the cluster, and which configs can run there."""

import os
from collections.abc import Iterator
from typing import Any, Self

from pydantic import ByteSize, TypeAdapter

from filmgate import storage
from filmgate.config import ClusterConfig, Config
from filmgate.runtime.errors import InputError
from filmgate.runtime.versioned import Document

PLACEMENT = "FILMGATE_PLACEMENT"
POD_NAME = "FILMGATE_POD_NAME"
POD_NAMESPACE = "FILMGATE_POD_NAMESPACE"
SCRATCH = "/scratch"


class Placement(Document):
    cluster: ClusterConfig = ClusterConfig()
    delegates: bool = False
    """Whether the train step leaves its hardware to the pods of a Job, and only watches them."""

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(cluster=config.cluster, delegates=config.train.workers > 1)

    @classmethod
    def current(cls) -> Self | None:
        """None unless this is a step of a compiled pipeline, in a pod."""
        if PLACEMENT in os.environ and "KUBERNETES_SERVICE_HOST" in os.environ:
            return cls.model_validate_json(os.environ[PLACEMENT])
        return None

    def admit(self, config: Config, workdir: str) -> None:
        """Refuses what would go wrong on the cluster, often hours later."""
        if mistakes := [*_local_paths(config, workdir), *self._other_hardware(config), *self._small_disks(config)]:
            raise InputError("\n".join(mistakes))

    def _other_hardware(self, config: Config) -> Iterator[str]:
        compiled = dict(_flat(self.cluster.model_dump()))
        for key, asked in _flat(config.cluster.model_dump(exclude_unset=True)):
            if asked != compiled[key]:
                yield (
                    f"cluster.{key} is {asked}, but the pipeline was compiled with {compiled[key]}. "
                    "Compile it from this config, as `filmgate submit` and `filmgate schedule` do."
                )

    def _small_disks(self, config: Config) -> Iterator[str]:
        for step in ("extract", "preprocess", "train", "evaluate"):
            disk = getattr(self.cluster, step).disk
            if disk and TypeAdapter(ByteSize).validate_python(f"{disk}B") <= config.cache.gigabytes * 1e9:
                yield f"cluster.{step}.disk is {disk}, which must exceed cache.gigabytes, {config.cache.gigabytes:g}."


def _local_paths(config: Config, workdir: str) -> Iterator[str]:
    locations = [("workdir", workdir), ("registry", config.registry), ("data.vocabulary", config.data.vocabulary)]
    locations += [(f"data.{role}", each) for role, patterns in config.data.patterns.items() for each in patterns]
    for key, location in locations:
        if location is not None and storage.is_local(location):
            yield f"{key} is the local path {location}, which the pods of a cluster do not share. Use gs://."


def _flat(settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{key}", item) for key, item in value.items())
        else:
            yield name, value
