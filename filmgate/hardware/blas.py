"""The threads of the linear algebra under NumPy and SciPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from threadpoolctl import threadpool_limits


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keeps NumPy's and SciPy's linear algebra on the calling thread. It also serves as a decorator.

    A decomposition hands its threads thousands of small jobs, and they spin while they wait for each other. Where the
    cores are shared, or a pod has fewer than its node, one that needs 0.3 CPU-seconds then takes up to ten.
    """
    import_module("scipy.linalg")  # it has its own library, which must be loaded to be limited
    with threadpool_limits(1, user_api="blas"):
        yield
