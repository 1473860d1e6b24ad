"""The devices and cores that a step has, counted without importing an engine."""

import math
import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from filmgate.base.console import warn
from filmgate.base.errors import Failure, InputError
from filmgate.config import TrainConfig
from filmgate.hardware.cluster import Cluster
from filmgate.hardware.cuda import wheel_folders
from filmgate.hardware.placement import Placement

CGROUP = Path("/sys/fs/cgroup")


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


def gpus_asked(step: str) -> int:
    """How many this step's pod asked for. A local run asks for none, and uses what there is."""
    placement = Placement.current()
    return getattr(placement.cluster, step).gpus if placement else 0


def require_gpus(step: str, found: int) -> None:
    """Both back ends fall back to the CPU in silence, which on a cluster means days of idle GPUs."""
    asked = gpus_asked(step)
    if step == "train" and not (asked or found) and Placement.current() and wheel_folders():
        warn("the image has CUDA, but training is on the CPU, since its pod asked for no GPU. Set cluster.train.gpus.")
    if found >= asked:
        return
    problem = f"cluster.{step}.gpus is {asked}, but the step finds {found}."
    if not wheel_folders():
        raise InputError(f"{problem} The image has no CUDA: build a CUDA FLAVOUR, or set cluster.{step}.gpus to 0.")
    raise Failure(f"{problem} The node's driver is missing or too old, or the image's FLAVOUR is the other back end's.")


def training_cores() -> int:
    """The cores that a worker can count on. In a container, `os.cpu_count` gives the whole node's."""
    placement = Placement.current()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, _cpu_limit(), (placement and placement.cluster.train.cpus) or math.inf))


def _cpu_limit() -> float:
    """From cgroup v2 or v1, which write `max` and -1 for none."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (CGROUP / name).read_text().split())
            if quota > 0:
                return quota / period
    return math.inf
