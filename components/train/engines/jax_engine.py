"""The JAX engine: one jitted step over batches that are sharded across every device."""

import math
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from filmgate.components.train.engines import Engine
from filmgate.components.train.optimizer import Objective
from filmgate.config import TrainConfig
from filmgate.data.feed import Batch
from filmgate.hardware.cluster import Cluster

State = list[jax.Array]


class JaxEngine(Engine):
    """Keeps the variables' values in JAX arrays of its own, replicated on every device, and steps those."""

    def __init__(self, config: TrainConfig, cluster: Cluster) -> None:
        super().__init__(config, cluster)
        if config.compute_threads:
            os.environ["NPROC"] = str(config.compute_threads)  # XLA sizes its CPU thread pools from this
        if cluster.size > 1:
            jax.config.update("jax_cpu_collectives_implementation", "gloo")
            jax.distributed.initialize(
                cluster.addresses[0],
                cluster.size,
                cluster.index,
                cluster_detection_method="deactivate",
                initialization_timeout=math.ceil(self._join_seconds),
            )
        mesh = Mesh(np.array(jax.devices()), "batch")
        self._sharded = NamedSharding(mesh, PartitionSpec("batch"))
        self._replicated = NamedSharding(mesh, PartitionSpec())
        device = jax.local_devices()[0]
        self.devices = jax.device_count()
        self.device_kind = device.platform.upper()
        self.fast_bfloat16 = float(getattr(device, "compute_capability", 0)) >= 8

    def compile(self, objective: Objective, optimizer: keras.optimizers.Optimizer) -> None:
        trainable = objective.model.trainable_weights
        non_trainable = objective.model.non_trainable_variables
        # The state has three groups: the weights, the model's other variables, and the optimizer's slots.
        self._state: list[State] = []
        self._places: dict[int, tuple[int, int]] = {}
        for group, variables in enumerate((trainable, non_trainable, optimizer.variables)):
            self._state.append([self._global(self._replicated, variable.numpy()) for variable in variables])
            for index, variable in enumerate(variables):
                self._places[id(variable)] = (group, index)

        def loss_of(weights: State, others: State, batch: Any) -> tuple[jax.Array, State]:
            values = list(zip([*trainable, *non_trainable], [*weights, *others], strict=True))
            with keras.StatelessScope(values) as scope:
                loss = objective(batch)
            return loss, [scope.get_current_value(variable) for variable in non_trainable]

        def step(state: list[State], batch: Any) -> tuple[list[State], jax.Array]:
            weights, others, slots = state
            (loss, others), gradients = jax.value_and_grad(loss_of, has_aux=True)(weights, others, batch)
            weights, slots = optimizer.stateless_apply(slots, gradients, weights)
            return [weights, others, slots], loss

        self._step: Any = step
        self._gradients: Any = jax.grad(loss_of, has_aux=True)
        if self.config.mode != "eager":
            self._step = jax.jit(step, donate_argnums=0, out_shardings=self._replicated)
            self._gradients = jax.jit(self._gradients, out_shardings=self._replicated)

    def place(self, batch: Batch) -> Any:
        return {name: self._global(self._sharded, values) for name, values in batch.items()}

    def step(self, batch: Any) -> Any:
        self._state, loss = self._step(self._state, batch)
        return loss

    def gradients(self, batch: Any) -> Sequence[Any]:
        weights, others, _ = self._state
        gradients, _ = self._gradients(weights, others, batch)
        return gradients

    def copies(self, variables: Sequence[keras.Variable]) -> Sequence[Any]:
        # The next step overwrites the state's own buffers.
        places = [self._places[id(variable)] for variable in variables]
        return [self._state[group][index].addressable_data(0).copy() for group, index in places]

    def trace(self, folder: Path) -> AbstractContextManager[Any]:
        return jax.profiler.trace(folder)

    def _all_gather(self, words: np.ndarray) -> np.ndarray:
        return multihost_utils.process_allgather(words)

    @staticmethod
    def _global(sharding: NamedSharding, local: np.ndarray) -> jax.Array:
        return jax.make_array_from_process_local_data(sharding, local)
