"""Checks that TensorFlow can load every CUDA library of a GPU install. It needs neither a GPU nor a driver."""

import ctypes
import sys
from pathlib import Path

import tensorflow as tf

from filmgate.hardware.cuda import preload_cuda

# What TensorFlow calls once it has found a driver. It registers no GPU unless all of these load.
TRY_TO_LOAD = "_ZN3tsl8internal9DsoLoader22TryDlopenCUDALibrariesEv"
NEEDED = ("cudart", "cublas", "cublasLt", "cufft", "cusolver", "cusparse", "cudnn")
# These are opened later: to sum gradients, to profile, and by cuDNN to compile.
LATER = {
    "nccl": "_ZN3tsl8internal9DsoLoader16GetNcclDsoHandleEv",
    "cupti": "_ZN3tsl8internal9DsoLoader17GetCuptiDsoHandleEv",
}


def missing() -> list[str]:
    """Makes TensorFlow load its CUDA libraries, and returns the names of those that this process still lacks."""
    framework = ctypes.CDLL(str(Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")))
    for function in (TRY_TO_LOAD, *LATER.values()):
        framework[function](ctypes.create_string_buffer(64))  # room for the status that it returns
    loaded = Path("/proc/self/maps").read_text()
    return [name for name in (*NEEDED, *LATER, "nvrtc") if f"/lib{name}.so" not in loaded]


if __name__ == "__main__":
    print(f"TensorFlow alone misses: {', '.join(missing()) or 'nothing'}")
    preload_cuda()
    names = missing()
    if names:
        sys.exit(f"TensorFlow cannot load these CUDA libraries: {', '.join(names)}")
    print("With filmgate's preloading, every CUDA library loads.")
