"""Local folders as TensorFlow needs them."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def for_tensorflow(path: Path) -> Iterator[str]:
    """Yields a name by which TensorFlow can read or make the folder `path`.

    TensorFlow takes a checkpoint's path for a glob, so a path with a `[` in it is reached through a link.
    """
    if glob.escape(str(path)) == str(path):
        yield str(path)
        return
    path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "link")
        link.symlink_to(path.resolve())
        yield str(link)
