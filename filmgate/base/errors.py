"""Failures that are reported as a message, with no traceback."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORBIDDEN = (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)


class Failure(Exception):
    """Work that could not be done, for a reason that the message states. `status` is the command's exit status."""

    status = 1


class InputError(Failure):
    """Bad config or data. Trying again will not help until the user changes something."""

    status = 2


class Damaged(Failure):
    """A stored file is not as it was written."""


class Replaced(Failure):
    """An input file was changed or removed between being listed and being read."""

    @classmethod
    def file(cls, uri: str) -> "Replaced":
        """The failure for a file that is no longer what this run listed."""
        return cls(f"{uri} has changed since this run listed it. Run again once it is written.")


@contextmanager
def system_faults() -> Iterator[None]:
    """Within this block, a full disk becomes a `Failure`, and a forbidden file an `InputError`."""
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
    is_short_write = isinstance(error, OSError) and " requested and " in str(error)
    says_no_space = any(os.strerror(code) in str(error) for code in _NO_SPACE)
    return is_short_write or says_no_space or _is_out_of_space(error.__context__)
