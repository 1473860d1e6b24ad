"""Checkpoints, which are written by a thread while training goes on."""

import io
import re
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from filmgate import storage
from filmgate.base.console import warn
from filmgate.runs.manifests import Epoch
from filmgate.storage.documents import Document

ABANDONED_SECONDS = 3600
"""Another attempt's files are removed once they are so old, and behind this one's."""


class Position(Document):
    """How far a run has come. With the variables, it is all that a resume needs."""

    step: int = 0
    history: list[Epoch] = []  # noqa: RUF012 (pydantic copies it)
    best_epoch: int = 0
    epoch_loss: float = 0
    """The sum of the losses of the unfinished epoch."""


class Saved(NamedTuple):
    position: Position
    variables: list[np.ndarray]
    best: list[np.ndarray]


class Checkpoints:
    """`step-N.npz` holds the position and every variable; `best-E.npz`, the weights of epoch E.

    Each attempt at a training writes to a folder of its own, so that two at once never touch each other's files.
    """

    def __init__(self, folder: str, batch_size: int, keep: int = 1) -> None:
        # A checkpoint of another batch size is of another training.
        self._root, self._batch, self._keep = storage.join(folder, "checkpoints"), f"batch-{batch_size}", keep
        self.attempt = f"{self._batch}-{uuid.uuid4().hex[:8]}"
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="checkpoint")
        self._pending: Future[None] | None = None

    def latest(self, attempt: str | None = None) -> Saved | None:
        """The furthest whole checkpoint of one attempt, or of any."""
        found = [
            (step, each)
            for each in ([attempt] if attempt else self._attempts())
            for step in self._numbers(each, "step")
        ]
        for step, each in sorted(found, reverse=True):
            try:
                encoded, *variables = self._read(each, f"step-{step}")
                position = Position.model_validate_json(encoded.tobytes())
                return Saved(
                    position, variables, self._read(each, f"best-{position.best_epoch}") if position.best_epoch else []
                )
            except (BadZipFile, OSError, ValueError, KeyError, EOFError, RuntimeError):
                warn(f"the checkpoint {self._uri(each, f'step-{step}')} is damaged or gone, and is passed over")
        return None

    def save(self, position: Position, variables: Sequence[Any], best: Sequence[np.ndarray]) -> None:
        """`variables` may still be on a device. Waits only if the last checkpoint is not yet written."""
        self.close()
        self._pending = self._writer.submit(self._save, position, variables, best)

    def close(self) -> None:
        """Waits for the checkpoint that is being written."""
        if self._pending:
            self._pending.result()

    def _save(self, position: Position, variables: Sequence[Any], best: Sequence[np.ndarray]) -> None:
        if position.best_epoch not in (0, *self._numbers(self.attempt, "best")):
            self._write(f"best-{position.best_epoch}", best)
        self._write(f"step-{position.step}", [np.frombuffer(position.encode(), np.uint8), *variables])
        stale = [f"step-{step}" for step in self._numbers(self.attempt, "step")[: -self._keep]]
        stale += [f"best-{epoch}" for epoch in self._numbers(self.attempt, "best") if epoch < position.best_epoch]
        for name in stale:
            storage.remove(self._uri(self.attempt, name))
        for other in set(self._attempts()) - {self.attempt}:
            files = storage.walk(storage.join(self._root, other))
            abandoned = all(file.modified < time.time() - ABANDONED_SECONDS for file in files)
            for file in files if abandoned and max(self._numbers(other, "step"), default=0) <= position.step else ():
                storage.remove(file.uri)

    def _attempts(self) -> list[str]:
        return [name for name in storage.names(self._root) if f"{name}-".startswith(f"{self._batch}-")]

    def _uri(self, attempt: str, name: str) -> str:
        return storage.join(self._root, attempt, f"{name}.npz")

    def _numbers(self, attempt: str, kind: str) -> list[int]:
        names = storage.names(storage.join(self._root, attempt))
        return sorted(int(match[1]) for name in names if (match := re.fullmatch(rf"{kind}-(\d+)\.npz", name)))

    def _write(self, name: str, arrays: Sequence[Any]) -> None:
        with storage.staged(self._uri(self.attempt, name)) as path:
            np.savez(path, *map(np.asarray, arrays))

    def _read(self, attempt: str, name: str) -> list[np.ndarray]:
        with storage.fetched(self._uri(attempt, name)) as path, ZipFile(path) as archive:
            # Reading a member whole checks its checksum before NumPy parses anything.
            return [np.load(io.BytesIO(archive.read(f"arr_{i}.npy"))) for i in range(len(archive.namelist()))]
