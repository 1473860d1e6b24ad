"""What `train.precision: auto` means. It is in no fingerprint, so another machine finds finished work finished."""

from filmgate.components.train.engines import Engine
from filmgate.hardware.onednn import cpu_has_bfloat16

WORTHWHILE_PRODUCT = 20_000_000
"""Parameters times the batch. In a smaller step, the casts cost what bfloat16 saves."""


def choose_precision(engine: Engine, step_size: int) -> str:
    """ "bfloat16" or "float32". `step_size` is the model's parameters times the videos of a batch."""
    config = engine.config
    # The fast kernels are oneDNN's, which TensorFlow uses outside XLA.
    on_onednn = engine.device_kind == "CPU" and config.backend == "tensorflow" and config.mode != "xla"
    if config.precision == "auto" and on_onednn and step_size >= WORTHWHILE_PRODUCT and cpu_has_bfloat16():
        return "bfloat16"
    return engine.precision
