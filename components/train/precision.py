"""What `train.precision: auto` means. It is in no fingerprint, so another machine finds finished work finished."""

import os
from pathlib import Path

from filmgate.components.train.engines import Engine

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


def cpu_has_bfloat16(description: Path = Path("/proc/cpuinfo")) -> bool:
    """Whether the CPU has the instructions, and oneDNN is allowed to use them. Emulated, it is slower than float32."""
    limit = (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "default").lower()
    allowed = any(word in limit for word in ("default", "all", "bf16", "amx", "fp16", "avx10"))
    onednn_is_off = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() in ("0", "false")
    if onednn_is_off or not allowed or not description.exists():
        return False
    flags = description.read_text().split()
    return "avx512_bf16" in flags or "amx_bf16" in flags
