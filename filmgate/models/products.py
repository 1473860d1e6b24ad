"""The product of a dense layer, with a way around the shapes on which one CPU kernel is slow."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from keras import ops

from filmgate.models.padding import Tensor

PAGE_FLOATS = 1024
SPARE_COLUMNS = 16
"""One cache line."""
SLOW_BATCHES = range(64, 257)
"""A smaller batch does not repay a copy of the kernel, and for a larger one oneDNN makes its own."""

_staggers = ContextVar("staggers", default=False)


@contextmanager
def staggered_kernels(wanted: bool) -> Iterator[None]:
    """If `wanted`, products inside this read a padded copy of any kernel whose rows are whole pages of memory.

    On AVX2, oneDNN reads a kernel in place, down its columns. Rows that are whole pages apart share one set of the
    cache, and the product then takes twice as long. The results are the same.
    """
    token = _staggers.set(wanted)
    try:
        yield
    finally:
        _staggers.reset(token)


def product(x: Tensor, kernel: Tensor) -> Tensor:
    """[..., units] from `x` [..., width] and `kernel` [width, units]."""
    units = kernel.shape[1]
    is_slow = len(x.shape) == 2 and x.shape[0] in SLOW_BATCHES and units % PAGE_FLOATS == 0
    if not (_staggers.get() and is_slow):
        return ops.matmul(x, kernel)
    padded = ops.pad(kernel, [(0, 0), (0, SPARE_COLUMNS)])
    return ops.slice(ops.matmul(x, padded), (0, 0), (x.shape[0], units))
