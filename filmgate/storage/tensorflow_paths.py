"""Local folders as TensorFlow needs them."""

import errno
import glob
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tensorflow as tf


@contextmanager
def for_tensorflow(path: Path) -> Iterator[str]:
    """A name by which TensorFlow can read or make a folder, and its full disk as Python's.

    TensorFlow takes a checkpoint's path for a glob, so a path with a `[` in it is reached through a link.
    """
    with ExitStack() as stack:
        if glob.escape(str(path)) != str(path):
            path.mkdir(parents=True, exist_ok=True)
            link = Path(stack.enter_context(tempfile.TemporaryDirectory()), "link")
            link.symlink_to(path.resolve())
            path = link
        try:
            yield str(path)
        except tf.errors.OpError as error:
            if any(words in error.message for words in ("No space left", "File too large", "quota exceeded")):
                raise OSError(errno.ENOSPC, error.message) from error
            raise
