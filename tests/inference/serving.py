"""A server in this process, on loopback."""

import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import requests
import uvicorn

from filmgate.inference.server.access import Access
from filmgate.inference.server.app import make_app
from filmgate.inference.server.following import Follower
from filmgate.inference.server.limits import Limits


class Client(requests.Session):
    def __init__(self, url, follower):
        super().__init__()
        self.url, self.follower, self.trust_env = url, follower, False

    def request(self, method, url, **options):
        return super().request(method, self.url + url, timeout=60, **options)

    def tag(self, file, data=None, **params):
        """`file` is a path, or a name and bytes."""
        file = (file.name, file.read_bytes()) if isinstance(file, Path) else file
        return self.post("/tag", files={"file": file}, data=data, params=params)

    def predict(self, **request):
        return self.post("/v1/models/filmgate:predict", json=request)


@contextmanager
def served(location, token=None, behind_proxy=False, **limits):
    follower, stopped = Follower(str(location)), threading.Event()
    app = make_app(follower, Limits(**limits), Access(token, behind_proxy=behind_proxy))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threads = [
            threading.Thread(target=server.run, args=([listener],)),
            threading.Thread(target=follower.follow, args=(0.05, stopped)),
        ]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        for thread in threads:
            thread.start()
        try:
            with Client(url, follower) as client:
                yield client
        finally:
            server.should_exit = True
            stopped.set()
            for thread in threads:
                thread.join()
