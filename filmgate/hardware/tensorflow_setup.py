"""TensorFlow in a process that scores or encodes videos. It is imported only when it is set up."""

from filmgate.hardware.cuda import preload_cuda, take_gpu_memory_as_needed
from filmgate.hardware.devices import gpus_asked, require_gpus
from filmgate.hardware.imports import prefer_onednn


def set_up_inference() -> None:
    """Lets TensorFlow find the GPUs and share their memory, and keeps their float32 exact.

    These settings hold for the whole process. So commands, steps and workers call this, and the Python API never does.

    Recent GPUs multiply in TF32 by default, whose 10-bit mantissa is far coarser than the gate's soundness check.
    """
    prefer_onednn()
    take_gpu_memory_as_needed()
    preload_cuda()
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)


def require_step_gpus(step: str) -> None:
    """Stops a step whose pod asked for GPUs that TensorFlow does not find."""
    if gpus_asked(step):
        set_up_inference()
        import tensorflow as tf

        require_gpus(step, len(tf.config.list_physical_devices("GPU")))
