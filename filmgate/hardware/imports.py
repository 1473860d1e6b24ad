"""Imports TensorFlow without the libraries that it takes up wherever it finds them, which double its time."""

import gc
import os
import platform
import sys
from importlib import import_module

_UNUSED = ("jax", "sklearn")
_FOR_TRAINING = ("keras", "tf_keras", "pandas", "scipy")


def prefer_onednn() -> None:
    """Takes effect when TensorFlow is imported. By itself, it uses these faster kernels only on CPUs since 2019."""
    if platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def import_tensorflow(*, keras: bool) -> None:
    """For a process of filmgate's own. Each of those libraries can still be imported afterwards."""
    if "tensorflow" in sys.modules:
        return
    prefer_onednn()
    hidden = [name for name in _UNUSED + (() if keras else _FOR_TRAINING) if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()  # nothing that an import makes is garbage
    try:
        import_module("tensorflow")
        if keras:
            import_module("keras")
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
