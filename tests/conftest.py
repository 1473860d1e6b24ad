import os

# Google's clients would otherwise look for a metadata server.
os.environ.update(NO_GCE_CHECK="true", KERAS_BACKEND="tensorflow", TF_CPP_MIN_LOG_LEVEL="3")

from pathlib import Path

import pytest

from tests.kit import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real YouTube-8M records are not here")
    return folder
