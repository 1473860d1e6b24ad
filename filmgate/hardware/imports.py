"""Imports TensorFlow without the libraries that it takes up wherever it finds them, which double its time."""

import gc
import os
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module

_UNUSED = ("jax", "sklearn", "scipy.signal", "matplotlib.pyplot", "googleapiclient")
_FOR_TRAINING = ("keras", "tf_keras", "pandas", "scipy")


def prefer_onednn() -> None:
    """Makes TensorFlow use oneDNN's faster kernels on any x86 CPU, and not only on those since 2019.

    Call it before TensorFlow is imported.
    """
    if platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def import_tensorflow(*, keras: bool) -> None:
    """Imports TensorFlow, and Keras if asked, while hiding the libraries that are not needed.

    Only for a process of filmgate's own. Each of those libraries can still be imported afterwards.
    """
    if "tensorflow" in sys.modules:
        return
    prefer_onednn()
    gc.disable()  # nothing that an import makes is garbage
    try:
        with hidden_modules(_UNUSED if keras else _UNUSED + _FOR_TRAINING):
            import_module("tensorflow")
            if keras:
                import_module("keras")
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def hidden_modules(names: Iterable[str]) -> Iterator[None]:
    """Within the block, those of these modules that are not yet imported seem not to be installed."""
    hidden = [name for name in names if name not in sys.modules]
    # A module whose entry is None cannot be imported.
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
