"""Failures that are reported as a message, with no traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class Failure(Exception):
    """Work that could not be done, for a reason that the message states."""

    status = 1


class InputError(Failure):
    """Bad config or data. Trying again will not help until the user changes something."""

    status = 2


@contextmanager
def system_faults() -> Iterator[None]:
    """Turns a full disk or a forbidden file into a message."""
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "Finished work and the champion are whole: free some space, and run again."
            raise Failure(f"The disk is full: no space left{where}. {advice}") from error
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST):
            raise InputError(f"{error.strerror}{where}") from error
        raise
