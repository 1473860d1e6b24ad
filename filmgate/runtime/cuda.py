"""CUDA as it comes in NVIDIA's wheels."""

import ctypes
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# TensorFlow's search path lacks the folders of these two. Without cuSOLVER it registers no GPU at all.
_NOT_ON_THE_PATH = ("cusolver/lib/libcusolver.so.*", "cuda_nvrtc/lib/libnvrtc.so.*")


def wheel_folders() -> list[Path]:
    """There are none in an install without CUDA."""
    spec = find_spec("nvidia")
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]


@cache
def preload_cuda() -> None:
    """Call it before TensorFlow first looks for devices. A library that is already loaded is found by its name."""
    for path in (path for folder in wheel_folders() for name in _NOT_ON_THE_PATH for path in folder.glob(name)):
        with suppress(OSError):  # the CPU still works, and a step that needs a GPU says that it has none
            ctypes.CDLL(str(path))
