"""The workers of a job, as `TF_CONFIG` describes them to either engine."""

import json
import os
from dataclasses import dataclass
from typing import Self

from filmgate.base.errors import InputError

GAVE_UP = 75
"""A worker's exit status when it stops waiting for the others, which tells its launcher to start them all again."""


@dataclass(frozen=True)
class Cluster:
    addresses: tuple[str, ...] = ()
    """`host:port` of each worker, the chief first. Empty for a lone process."""
    index: int = 0

    @property
    def size(self) -> int:
        return max(1, len(self.addresses))

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    @classmethod
    def from_environment(cls) -> Self:
        text = os.environ.get("TF_CONFIG") or "{}"
        try:
            described = json.loads(text)
            jobs = described.get("cluster", {})
            if not jobs:
                return cls()
            members = [(job, i) for job in ("chief", "worker") for i in range(len(jobs.get(job, [])))]
            index = members.index((described["task"]["type"], int(described["task"]["index"])))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"TF_CONFIG must list the workers and say which this one is; got {text}") from None
        if others := sorted(set(jobs) - {"chief", "worker"}):
            raise InputError(f"TF_CONFIG has {', '.join(others)}, but all-reduce needs only a chief and workers")
        return cls(tuple(jobs[job][i] for job, i in members), index)

    def tf_config(self, index: str | None = None) -> str:
        """`index` is text that something else will replace with the worker's number."""
        workers = json.dumps({"worker": self.addresses})
        return f'{{"cluster": {workers}, "task": {{"type": "worker", "index": {index or self.index}}}}}'
