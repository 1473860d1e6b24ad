"""Failures that are reported as a message, with no traceback."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORBIDDEN = (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)


class Failure(Exception):
    """Work that could not be done, for a reason that the message states."""

    status = 1


class InputError(Failure):
    """Bad config or data. Trying again will not help until the user changes something."""

    status = 2


class Damaged(Failure):
    """A stored file is not as it was written."""


class Replaced(Failure):
    """An input file was changed or removed between being listed and being read."""


@contextmanager
def system_faults() -> Iterator[None]:
    """Turns a full disk or a forbidden file into a message."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        where = f" ({error.filename})" if isinstance(error, OSError) and error.filename else ""
        if _is_out_of_space(error):
            advice = "Finished work and the champion are whole: free some space, and run again."
            raise Failure(f"The disk is full: no space left{where}. {advice}") from error
        if isinstance(error, OSError) and error.errno in _FORBIDDEN:
            raise InputError(f"{error.strerror}{where}") from error
        raise


def _is_out_of_space(error: BaseException | None) -> bool:
    """TensorFlow, HDF5, Arrow, NumPy and shutil each pass the system's error on as text, or as a cause."""
    if error is None:
        return False
    short_write = isinstance(error, OSError) and " requested and " in str(error)
    return (
        short_write or any(os.strerror(code) in str(error) for code in _NO_SPACE) or _is_out_of_space(error.__context__)
    )
