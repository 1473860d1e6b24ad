import uuid

import pytest

from filmgate.storage import objects
from tests.cloud.servers import BUCKET, Proxy, emulator, serving


@pytest.fixture(scope="module")
def running_proxy():
    with emulator() as port, serving(Proxy(port)) as proxy:
        yield proxy


@pytest.fixture(autouse=True)
def proxy(running_proxy, monkeypatch):
    """Every gs:// location leads here, in this process and in those that it starts."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", running_proxy.url)
    objects._client.cache_clear()
    running_proxy.reset()
    return running_proxy


@pytest.fixture
def root():
    return f"gs://{BUCKET}/{uuid.uuid4().hex[:8]}"
