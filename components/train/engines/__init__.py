"""What the loop asks of a back end. Keras fixes its back end when it is imported, so a process has one engine."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import keras
import numpy as np

from filmgate.base.errors import Failure
from filmgate.components.train.optimizer import Objective
from filmgate.config import TrainConfig
from filmgate.data.feed import Batch
from filmgate.hardware.cluster import GAVE_UP, Cluster
from filmgate.hardware.cuda import share_gpu_memory
from filmgate.hardware.devices import require_gpus
from filmgate.hardware.placement import Placement
from filmgate.runs.step import report

JOIN_MARGIN_SECONDS = 30
"""The libraries wait this much longer than the watchdog, whose message is the clearer one."""


class Watchdog:
    """A collective whose peer has died may block for ever inside the engine, where no exception reaches."""

    def __init__(self, seconds: float, join_seconds: float) -> None:
        """It allows `join_seconds` until it is first fed, and `seconds` from then on."""
        self._seconds, self._deadline = seconds, time.monotonic() + join_seconds
        self._complaint = f"waited {join_seconds:g} s for the others to start"

    def feed(self) -> None:
        self._deadline = time.monotonic() + self._seconds
        self._complaint = f"made no progress for {self._seconds:g} s (train.timeout_seconds), so another may be lost"

    def start(self, worker: int) -> None:
        threading.Thread(target=self._watch, args=(worker,), name="watchdog", daemon=True).start()

    def _watch(self, worker: int) -> None:
        while (left := self._deadline - time.monotonic()) > 0:
            time.sleep(min(left, self._seconds))
        report(Failure(f"Worker {worker} {self._complaint}."))
        os._exit(GAVE_UP)


class Engine(ABC):
    devices: int
    """How many there are over all the workers."""
    device_kind: str
    fast_bfloat16: bool

    def __init__(self, config: TrainConfig, cluster: Cluster) -> None:
        # On a cluster, the last worker's node may still have to be made.
        placement = Placement.current()
        join_seconds = config.timeout_seconds + (60 * placement.cluster.start_minutes if placement else 0)
        self.config, self.cluster, self.watchdog = config, cluster, Watchdog(config.timeout_seconds, join_seconds)
        self._join_seconds = join_seconds + JOIN_MARGIN_SECONDS
        if cluster.size > 1:
            self.watchdog.start(cluster.index)

    @property
    def precision(self) -> str:
        automatic = "bfloat16" if self.fast_bfloat16 else "float32"
        return automatic if self.config.precision == "auto" else self.config.precision

    def scope(self) -> AbstractContextManager[Any]:
        """Where the variables of the model and the optimizer are made and assigned."""
        return nullcontext()

    def exchange(self, message: bytes) -> list[bytes]:
        """Every worker's message, in the workers' order."""
        if self.cluster.size == 1:
            return [message]
        sizes = self._all_gather(np.array([len(message)], np.int32)).ravel()
        words = np.frombuffer(message.ljust(-(-sizes.max() // 4) * 4, b"\0"), np.int32)
        return [row.tobytes()[:size] for row, size in zip(self._all_gather(words), sizes, strict=True)]

    @abstractmethod
    def compile(self, objective: Objective, optimizer: keras.optimizers.Optimizer) -> None:
        """Takes charge of the variables. From here on, read them through `copies`."""

    @abstractmethod
    def place(self, batch: Batch) -> Any:
        """Sends this worker's batch to its devices. The feed's threads call this while a step runs."""

    @abstractmethod
    def step(self, batch: Any) -> Any:
        """Starts one optimizer step, and returns its loss, which `float` waits for."""

    @abstractmethod
    def gradients(self, batch: Any) -> Sequence[Any]:
        """The gradient of each trainable weight. No variable changes."""

    @abstractmethod
    def copies(self, variables: Sequence[keras.Variable]) -> Sequence[Any]:
        """The variables' present values, left on the device for `numpy.asarray` to fetch."""

    @abstractmethod
    def trace(self, folder: Path) -> AbstractContextManager[Any]:
        """Profiles what runs inside it."""

    @abstractmethod
    def _all_gather(self, words: np.ndarray) -> np.ndarray:
        """[workers, n] from each worker's [n] int32."""


def start_engine(config: TrainConfig, cluster: Cluster) -> Engine:
    share_gpu_memory()
    if keras.backend.backend() == "jax":
        from filmgate.components.train.engines.jax_engine import JaxEngine

        engine: Engine = JaxEngine(config, cluster)
    else:
        from filmgate.components.train.engines.tensorflow_engine import TensorFlowEngine

        engine = TensorFlowEngine(config, cluster)
    require_gpus("train", engine.devices // cluster.size if engine.device_kind == "GPU" else 0)
    engine.watchdog.feed()  # every worker has joined
    return engine
