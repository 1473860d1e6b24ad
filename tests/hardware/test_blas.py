import scipy.linalg  # noqa: F401 (so that its library is among those that are given two threads)
from threadpoolctl import threadpool_info, threadpool_limits

from filmgate.hardware.blas import one_blas_thread


def threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_every_library_has_one_thread_and_then_its_own_again():
    with threadpool_limits(2, user_api="blas"):
        assert one_blas_thread()(threads)() == {1}
        assert threads() == {2}
