"""The TensorFlow engine: a `tf.function` under a `tf.distribute` strategy."""

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from filmgate.base.errors import InputError
from filmgate.components.train.engines import Engine
from filmgate.components.train.optimizer import Objective
from filmgate.config import TrainConfig
from filmgate.data.feed import Batch
from filmgate.hardware.cluster import Cluster
from filmgate.hardware.cuda import preload_cuda
from filmgate.hardware.onednn import onednn_uses_avx2
from filmgate.hardware.private_apis import set_join_timeout, skip_gradient_sum
from filmgate.models.products import staggered_kernels

# More than the steps that the loop has in flight, so that no read waits its turn.
LOSS_READERS = 8


@dataclass(frozen=True)
class _PendingLoss:
    """A step's loss, which a thread is fetching from the GPU.

    A copy from a GPU waits for all the work that was sent before it, later steps too. So it is asked for at once.
    """

    read: Future[float]

    def __float__(self) -> float:
        return self.read.result()


FUSED_PARAMETERS = 200_000
"""For a smaller model on a CPU, compiling the optimizer would take longer than it saves."""


class TensorFlowEngine(Engine):
    """Trains on one device, mirrored on several, or mirrored across workers."""

    def __init__(self, config: TrainConfig, cluster: Cluster) -> None:
        super().__init__(config, cluster)
        preload_cuda()
        self._readers = ThreadPoolExecutor(LOSS_READERS, thread_name_prefix="loss")
        if config.compute_threads:
            tf.config.threading.set_intra_op_parallelism_threads(config.compute_threads)
        gpus = tf.config.list_physical_devices("GPU")
        self.device_kind = "GPU" if gpus else "CPU"
        capabilities = [tf.config.experimental.get_device_details(gpu).get("compute_capability") for gpu in gpus]
        self.fast_bfloat16 = bool(gpus) and all(capability and capability >= (8, 0) for capability in capabilities)
        self._on_avx2 = not gpus and config.mode != "xla" and onednn_uses_avx2()
        self._strategy = self._choose_strategy()
        self.devices = self._strategy.num_replicas_in_sync
        if config.mode == "xla" and self.devices > 1 and not gpus:
            raise InputError("train.mode: TensorFlow cannot all-reduce inside XLA on CPUs; use auto or graph")

    def _choose_strategy(self) -> tf.distribute.Strategy:
        if self.cluster.size > 1:
            os.environ["TF_CONFIG"] = self.cluster.tf_config()
            set_join_timeout(self.cluster.size, self._join_seconds)
            return tf.distribute.MultiWorkerMirroredStrategy()
        devices = tf.config.list_logical_devices(self.device_kind)
        if len(devices) > 1:
            return tf.distribute.MirroredStrategy(devices)
        return tf.distribute.get_strategy()

    def scope(self) -> AbstractContextManager[Any]:
        return self._strategy.scope()

    def compile(self, objective: Objective, optimizer: keras.optimizers.Optimizer) -> None:
        self._objective = objective
        weights = objective.model.trainable_weights
        skip_gradient_sum(optimizer)

        def apply(gradients: list[tf.Tensor]) -> None:
            optimizer.apply(gradients, weights)

        def update(batch: Any) -> tf.Tensor:
            loss, *gradients = self._loss_and_gradients(batch)
            apply(gradients)
            return loss

        auto_on_one_device = self.config.mode == "auto" and self.devices == 1
        is_large = objective.model.count_params() >= FUSED_PARAMETERS
        if auto_on_one_device and self.device_kind == "CPU" and is_large:
            # XLA turns the optimizer's dozen passes over the weights into a few.
            apply = tf.function(apply, jit_compile=True, autograph=False)
        # On a CPU, TensorFlow's own kernels are faster than XLA's for the rest.
        if self.config.mode == "xla" or (auto_on_one_device and self.device_kind == "GPU"):
            update = tf.function(update, jit_compile=True, autograph=False)
        self._step = self._distributed(update)
        self._gradients = self._distributed(self._loss_and_gradients)

    def _loss_and_gradients(self, batch: Any) -> list[tf.Tensor]:
        """The global batch's loss, and then the gradient of each trainable weight."""
        with staggered_kernels(self._on_avx2), tf.GradientTape() as tape:
            loss = self._objective(batch) / self.devices
        weights = [weight.value for weight in self._objective.model.trainable_weights]
        # Fine-tuning leaves the other outputs' heads out of the loss.
        gradients = tape.gradient(loss, weights, unconnected_gradients=tf.UnconnectedGradients.ZERO)
        values = [loss, *map(tf.convert_to_tensor, gradients)]
        if self.devices == 1:
            return values
        return tf.distribute.get_replica_context().all_reduce("sum", values)

    def _distributed(self, function: Any) -> Any:
        """The function run on every replica, with the first local one's result."""

        def run(*arguments: Any) -> Any:
            return self._strategy.experimental_local_results(self._strategy.run(function, arguments))[0]

        return run if self.config.mode == "eager" else tf.function(run, autograph=False)

    def place(self, batch: Batch) -> Any:
        if self.devices == 1:
            return {name: tf.identity(values) for name, values in batch.items()}
        own_devices = self._strategy.extended.worker_devices
        count = len(own_devices)

        def share(context: tf.distribute.experimental.ValueContext) -> dict[str, tf.Tensor]:
            index = context.replica_id_in_sync_group % count
            with tf.device(own_devices[index]):
                return {name: tf.identity(np.split(values, count)[index]) for name, values in batch.items()}

        return self._strategy.experimental_distribute_values_from_function(share)

    def step(self, batch: Any) -> Any:
        loss = self._step(batch)
        if self.device_kind == "GPU":
            return _PendingLoss(self._readers.submit(float, loss))
        return loss

    def gradients(self, batch: Any) -> Sequence[Any]:
        # The forward pass moves batch statistics and dropout's seeds, so they are put back.
        state = self._objective.model.non_trainable_variables
        before = self.copies(state)
        _, *gradients = self._gradients(batch)
        for variable, value in zip(state, before, strict=True):
            variable.assign(value)
        return gradients

    def copies(self, variables: Sequence[keras.Variable]) -> Sequence[Any]:
        # TensorFlow copies a variable's buffer when it is next written, if a reader still holds it.
        return [self._strategy.experimental_local_results(variable.value)[0].read_value() for variable in variables]

    def trace(self, folder: Path) -> AbstractContextManager[Any]:
        return tf.profiler.experimental.Profile(str(folder))

    def _all_gather(self, words: np.ndarray) -> np.ndarray:
        # Each new shape is traced afresh, so the length is rounded up to a power of two.
        padded_length = 1 << len(words).bit_length()
        row = np.pad(words, (0, padded_length - len(words)))[None]
        copies = self._strategy.experimental_distribute_values_from_function(lambda _: tf.constant(row))
        row_per_device = self._strategy.gather(copies, axis=0).numpy()
        devices_per_worker = self.devices // self.cluster.size
        return row_per_device[::devices_per_worker, : len(words)]
