"""The devices that a training will find, counted without importing an engine."""

import os
import re
import shutil
import subprocess

from filmgate.config import TrainConfig
from filmgate.runtime.cluster import Cluster
from filmgate.runtime.placement import Placement


def visible_gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in visible.split(",") if gpu not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return listing.stdout.split() if listing.returncode == 0 else []


def training_devices(config: TrainConfig) -> int:
    """How many there are over all the workers."""
    joined, placement = Cluster.from_environment().size, Placement.current()
    workers = joined if joined > 1 else config.workers
    if placement:
        return workers * max(1, placement.cluster.train.gpus)
    if gpus := len(visible_gpus()):
        return gpus * joined  # local workers divide the machine's GPUs among them
    virtual = re.search(r"host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    cpus = os.environ.get("JAX_NUM_CPU_DEVICES") or (virtual[1] if virtual else 1)
    return workers * (int(cpus) if config.backend == "jax" else 1)
