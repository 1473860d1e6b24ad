"""Checkpoints, which are written by a thread while training goes on."""

import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from filmgate import storage
from filmgate.runtime import Document
from filmgate.runtime.manifests import Epoch


class Position(Document):
    """How far a run has come. With the variables, it is all that a resume needs."""

    step: int = 0
    history: list[Epoch] = []  # noqa: RUF012 (pydantic copies it)
    best_epoch: int = 0
    epoch_loss: float = 0
    """The sum of the losses of the unfinished epoch."""


class Checkpoints:
    """`step-N.npz` holds the position and every variable; `best-E.npz`, the weights of epoch E."""

    def __init__(self, folder: str, batch_size: int, keep: int = 1) -> None:
        # Under `more` scaling, a machine with other devices has another batch, and so is another training.
        self._folder, self._keep = storage.join(folder, "checkpoints", f"batch-{batch_size}"), keep
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="checkpoint")
        self._pending: Future[None] | None = None

    def steps(self) -> list[int]:
        return self._numbers("step")

    def load(self, step: int) -> tuple[Position, list[np.ndarray]]:
        position, *variables = self._read(f"step-{step}")
        return Position.model_validate_json(position.tobytes()), variables

    def best(self, position: Position) -> list[np.ndarray]:
        return self._read(f"best-{position.best_epoch}") if position.best_epoch else []

    def save(self, position: Position, variables: Sequence[Any], best: Sequence[np.ndarray]) -> None:
        """`variables` may still be on a device. Waits only if the last checkpoint is not yet written."""
        self.close()
        self._pending = self._writer.submit(self._save, position, variables, best)

    def close(self) -> None:
        """Waits for the checkpoint that is being written."""
        if self._pending:
            self._pending.result()

    def _save(self, position: Position, variables: Sequence[Any], best: Sequence[np.ndarray]) -> None:
        if position.best_epoch not in (0, *self._numbers("best")):
            self._write(f"best-{position.best_epoch}", best)
        self._write(f"step-{position.step}", [np.frombuffer(position.encode(), np.uint8), *variables])
        stale = [f"step-{step}" for step in self.steps()[: -self._keep]]
        stale += [f"best-{epoch}" for epoch in self._numbers("best") if epoch < position.best_epoch]
        for name in stale:
            storage.remove(self._uri(name))

    def _uri(self, name: str) -> str:
        return storage.join(self._folder, f"{name}.npz")

    def _numbers(self, kind: str) -> list[int]:
        matches = (re.fullmatch(rf"{kind}-(\d+)\.npz", name) for name in storage.names(self._folder))
        return sorted(int(match[1]) for match in matches if match)

    def _write(self, name: str, arrays: Sequence[Any]) -> None:
        with storage.staged(self._uri(name)) as path:
            np.savez(path, *map(np.asarray, arrays))

    def _read(self, name: str) -> list[np.ndarray]:
        with storage.fetched(self._uri(name)) as path, np.load(path) as arrays:
            return [arrays[f"arr_{i}"] for i in range(len(arrays))]
