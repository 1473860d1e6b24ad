"""The two engines. Keras fixes its back end when it is imported, so a process has one of them."""

import keras

from filmgate.components.train.engines.engine import Engine
from filmgate.config.train import TrainConfig
from filmgate.runtime.cluster import Cluster


def start_engine(config: TrainConfig, cluster: Cluster) -> Engine:
    if keras.backend.backend() == "jax":
        from filmgate.components.train.engines.jax_engine import JaxEngine

        return JaxEngine(config, cluster)
    from filmgate.components.train.engines.tensorflow_engine import TensorFlowEngine

    return TensorFlowEngine(config, cluster)
