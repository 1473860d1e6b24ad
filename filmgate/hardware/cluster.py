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
    """The processes that train together, and which of them this one is."""

    addresses: tuple[str, ...] = ()
    """`host:port` of each worker, the chief first. Empty for a lone process."""
    index: int = 0

    @property
    def size(self) -> int:
        """How many workers there are."""
        return max(1, len(self.addresses))

    @property
    def is_chief(self) -> bool:
        """Whether this is the first worker."""
        return self.index == 0

    @classmethod
    def from_environment(cls) -> Self:
        """The cluster that `TF_CONFIG` describes, or a lone process if it describes none."""
        text = os.environ.get("TF_CONFIG") or "{}"
        try:
            described = json.loads(text)
            jobs = described.get("cluster", {})
            if not jobs:
                return cls()
            members = []
            for job in ("chief", "worker"):
                members += [(job, number) for number in range(len(jobs.get(job, [])))]
            task = described["task"]
            index = members.index((task["type"], int(task["index"])))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"TF_CONFIG must list the workers and say which this one is; got {text}") from None
        others = sorted(set(jobs) - {"chief", "worker"})
        if others:
            raise InputError(f"TF_CONFIG has {', '.join(others)}, but all-reduce needs only a chief and workers")
        addresses = tuple(jobs[job][number] for job, number in members)
        return cls(addresses, index)

    def tf_config(self, index: str | None = None) -> str:
        """This cluster as the value of `TF_CONFIG`.

        `index`, if given, is a placeholder that something else will replace with the worker's number.
        """
        workers = json.dumps({"worker": self.addresses})
        return f'{{"cluster": {workers}, "task": {{"type": "worker", "index": {index or self.index}}}}}'
