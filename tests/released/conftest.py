import tarfile
from pathlib import Path

import pytest

# They run on the releases' code.
collect_ignore_glob = ["*/make.py"]


@pytest.fixture
def released(tmp_path, monkeypatch):
    """What each release stored, as `format1/PROJECT` and `format2/PROJECT`. None of it is where it was made."""
    for path in Path(__file__).parent.glob("*/*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path / path.parent.name, filter="data")
    monkeypatch.setenv("FILMGATE_ENCODERS", str(tmp_path / "format2/clips"))
    return tmp_path
