"""Local folders as TensorFlow needs them."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def for_tensorflow(path: Path) -> Iterator[str]:
    """A name by which TensorFlow can read or make a folder.

    TensorFlow takes a checkpoint's path for a glob, so a path with a `[` in it is reached through a link.
    """
    with ExitStack() as stack:
        if glob.escape(str(path)) != str(path):
            path.mkdir(parents=True, exist_ok=True)
            link = Path(stack.enter_context(tempfile.TemporaryDirectory()), "link")
            link.symlink_to(path.resolve())
            path = link
        yield str(path)
