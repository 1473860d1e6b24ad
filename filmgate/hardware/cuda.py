"""CUDA as it comes in NVIDIA's wheels."""

import ctypes
import os
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# TensorFlow's search path lacks the folders of these two. Without cuSOLVER it registers no GPU at all.
_NOT_ON_THE_PATH = ("cusolver/lib/libcusolver.so.*", "cuda_nvrtc/lib/libnvrtc.so.*")


def wheel_folders() -> list[Path]:
    """The folders of NVIDIA's installed wheels. There are none in an install without CUDA."""
    spec = find_spec("nvidia")
    if spec is None:
        return []
    return [Path(folder) for folder in spec.submodule_search_locations or ()]


def take_gpu_memory_as_needed() -> None:
    """Makes this process and its children take GPU memory as they need it. Call it before a GPU is first used.

    By default TensorFlow reserves nearly all of each GPU and JAX three quarters, so a second process finds none.
    """
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@cache
def preload_cuda() -> None:
    """Loads the CUDA libraries that TensorFlow cannot find, after which it finds them by name.

    Call it before TensorFlow first looks for devices.
    """
    for folder in wheel_folders():
        for pattern in _NOT_ON_THE_PATH:
            for path in folder.glob(pattern):
                with suppress(OSError):  # the CPU still works, and a step that needs a GPU says that it has none
                    ctypes.CDLL(str(path))
