import fcntl
import shutil
import tarfile
from pathlib import Path

import pytest

# It runs on the release's code.
collect_ignore = ["make.py"]

HERE = Path(__file__).parent
ROOT = Path("/tmp/filmgate-released")


@pytest.fixture
def released():
    """What the release stored, unpacked where it was made. Tests take turns with that folder."""
    with ROOT.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(ROOT, ignore_errors=True)
        for path in HERE.glob("*.tar.xz"):
            with tarfile.open(path) as archive:
                archive.extractall(ROOT, filter="data")
        yield ROOT
        shutil.rmtree(ROOT)
