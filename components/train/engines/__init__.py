"""What the loop asks of a back end. Keras fixes its back end when it is imported, so a process has one engine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import keras
import numpy as np

from filmgate.components.train.optimizer import Objective
from filmgate.components.train.watchdog import Watchdog
from filmgate.config import TrainConfig
from filmgate.data.feed import Batch
from filmgate.hardware.cluster import Cluster
from filmgate.hardware.cuda import take_gpu_memory_as_needed
from filmgate.hardware.devices import require_gpus
from filmgate.hardware.placement import Placement

JOIN_MARGIN_SECONDS = 30
"""The libraries wait this much longer than the watchdog, whose message is the clearer one."""


class Engine(ABC):
    """Runs optimizer steps on one back end, over every device of every worker."""

    devices: int
    """How many there are over all the workers."""
    device_kind: str
    """Such as "CPU" or "GPU"."""
    fast_bfloat16: bool
    """Whether the devices are GPUs with instructions for bfloat16."""

    def __init__(self, config: TrainConfig, cluster: Cluster) -> None:
        self.config = config
        self.cluster = cluster
        join_seconds = config.timeout_seconds
        placement = Placement.current()
        if placement:
            # On a cluster, the last worker's node may still have to be made.
            join_seconds += 60 * placement.cluster.start_minutes
        self.watchdog = Watchdog(config.timeout_seconds, join_seconds)
        self._join_seconds = join_seconds + JOIN_MARGIN_SECONDS
        if cluster.size > 1:
            self.watchdog.start(cluster.index)

    @property
    def precision(self) -> str:
        """The config's precision, with `auto` resolved by the GPUs. `choose_precision` may pick bfloat16 on a CPU."""
        if self.config.precision != "auto":
            return self.config.precision
        return "bfloat16" if self.fast_bfloat16 else "float32"

    def scope(self) -> AbstractContextManager[Any]:
        """Where the variables of the model and the optimizer are made and assigned."""
        return nullcontext()

    def exchange(self, message: bytes) -> list[bytes]:
        """Sends this worker's message, and returns every worker's, in the workers' order. It waits for them all."""
        if self.cluster.size == 1:
            return [message]
        sizes = self._all_gather(np.array([len(message)], np.int32)).ravel()
        # Each message is padded to the same number of four-byte words.
        padded = message.ljust(4 * math.ceil(sizes.max() / 4), b"\0")
        rows = self._all_gather(np.frombuffer(padded, np.int32))
        return [row.tobytes()[:size] for row, size in zip(rows, sizes, strict=True)]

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
        """The gradient of each trainable weight, for histograms. No variable changes. Every worker must call it."""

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
    """The engine of Keras's back end. It returns once every worker of the cluster has joined."""
    take_gpu_memory_as_needed()
    if keras.backend.backend() == "jax":
        from filmgate.components.train.engines.jax_engine import JaxEngine

        engine: Engine = JaxEngine(config, cluster)
    else:
        from filmgate.components.train.engines.tensorflow_engine import TensorFlowEngine

        engine = TensorFlowEngine(config, cluster)
    own_gpus = engine.devices // cluster.size if engine.device_kind == "GPU" else 0
    require_gpus("train", own_gpus)
    engine.watchdog.feed()  # every worker has joined
    return engine
