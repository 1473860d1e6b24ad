"""Which of this CPU's instructions are used by oneDNN, the library of TensorFlow's fast kernels."""

import os
from pathlib import Path

CPU_DESCRIPTION = Path("/proc/cpuinfo")


def cpu_has_bfloat16() -> bool:
    """Whether the CPU has the instructions, and oneDNN is allowed to use them. Emulated, it is slower than float32."""
    limit = (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "default").lower()
    allowed = any(word in limit for word in ("default", "all", "bf16", "amx", "fp16", "avx10"))
    return allowed and not _instructions().isdisjoint({"avx512_bf16", "amx_bf16"})


def onednn_uses_avx2() -> bool:
    """Whether AVX2 is the best that the CPU has."""
    return _instructions() & {"avx2", "avx512f"} == {"avx2"}


def _instructions() -> set[str]:
    """The CPU's flags, among other words. There are none if oneDNN is turned off."""
    is_off = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() in ("0", "false")
    if is_off or not CPU_DESCRIPTION.exists():
        return set()
    return set(CPU_DESCRIPTION.read_text().split())
