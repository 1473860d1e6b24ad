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
from filmgate.storage.bulk_file import BulkFile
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
    """What a checkpoint holds: the position, the model's and the optimizer's variables, and the best weights so far."""

    position: Position
    variables: list[np.ndarray]
    best: list[np.ndarray]


class Checkpoints:
    """`step-N.npz` holds the position and every variable; `best-E.npz`, the weights of epoch E.

    Each attempt at a training writes to a folder of its own, so that two at once never touch each other's files.
    """

    def __init__(self, folder: str, batch_size: int, keep: int = 1) -> None:
        # A checkpoint of another batch size is of another training.
        self._prefix = f"batch-{batch_size}"
        self._root = storage.join(folder, "checkpoints")
        self._keep = keep
        self.attempt = f"{self._prefix}-{uuid.uuid4().hex[:8]}"
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="checkpoint")
        self._pending: Future[None] | None = None

    def latest(self, attempt: str | None = None) -> Saved | None:
        """The furthest undamaged checkpoint of one attempt, or of any. None if there is none."""
        attempts = [attempt] if attempt else self._attempts()
        checkpoints = [(step, name) for name in attempts for step in self._numbers(name, "step")]
        for step, name in sorted(checkpoints, reverse=True):
            try:
                return self._load(name, step)
            except (BadZipFile, OSError, ValueError, KeyError, EOFError, RuntimeError):
                uri = self._uri(name, f"step-{step}")
                warn(f"the checkpoint {uri} is damaged or gone, and is passed over")
        return None

    def save(self, position: Position, variables: Sequence[Any], best: Sequence[np.ndarray]) -> None:
        """Starts to write a checkpoint, once the last one is written. `variables` may still be on a device."""
        self.close()
        self._pending = self._writer.submit(self._save, position, variables, best)

    def close(self) -> None:
        """Waits for the checkpoint that is being written."""
        if self._pending:
            self._pending.result()

    def _load(self, attempt: str, step: int) -> Saved:
        encoded, *variables = self._read(attempt, f"step-{step}")
        position = Position.model_validate_json(encoded.tobytes())
        best = self._read(attempt, f"best-{position.best_epoch}") if position.best_epoch else []
        return Saved(position, variables, best)

    def _save(self, position: Position, variables: Sequence[Any], best: Sequence[np.ndarray]) -> None:
        if position.best_epoch and position.best_epoch not in self._numbers(self.attempt, "best"):
            self._write(f"best-{position.best_epoch}", best)
        self._write(f"step-{position.step}", [np.frombuffer(position.encode(), np.uint8), *variables])
        self._remove_stale(position.best_epoch)
        self._remove_abandoned(position.step)

    def _remove_stale(self, best_epoch: int) -> None:
        stale = [f"step-{step}" for step in self._numbers(self.attempt, "step")[: -self._keep]]
        stale += [f"best-{epoch}" for epoch in self._numbers(self.attempt, "best") if epoch < best_epoch]
        for name in stale:
            storage.remove(self._uri(self.attempt, name))

    def _remove_abandoned(self, step: int) -> None:
        """Removes the files of each other attempt that has long been silent, and has come no further than `step`."""
        for other in set(self._attempts()) - {self.attempt}:
            files = storage.walk(storage.join(self._root, other))
            is_silent = all(file.modified < time.time() - ABANDONED_SECONDS for file in files)
            if is_silent and max(self._numbers(other, "step"), default=0) <= step:
                for file in files:
                    storage.remove(file.uri)

    def _attempts(self) -> list[str]:
        names = storage.names(self._root)
        return [name for name in names if name == self._prefix or name.startswith(f"{self._prefix}-")]

    def _uri(self, attempt: str, name: str) -> str:
        return storage.join(self._root, attempt, f"{name}.npz")

    def _numbers(self, attempt: str, kind: str) -> list[int]:
        """The N of each of an attempt's `KIND-N.npz`, in rising order."""
        names = storage.names(storage.join(self._root, attempt))
        matches = (re.fullmatch(rf"{kind}-(\d+)\.npz", name) for name in names)
        return sorted(int(match[1]) for match in matches if match)

    def _write(self, name: str, arrays: Sequence[Any]) -> None:
        with storage.staged(self._uri(self.attempt, name)) as path, BulkFile(path) as file:
            np.savez(file, *map(np.asarray, arrays))

    def _read(self, attempt: str, name: str) -> list[np.ndarray]:
        with storage.fetched(self._uri(attempt, name)) as path, ZipFile(path) as archive:
            # Reading a member whole checks its checksum before NumPy parses anything.
            return [np.load(io.BytesIO(archive.read(f"arr_{i}.npy"))) for i in range(len(archive.namelist()))]
