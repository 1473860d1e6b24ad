"""Bare HTTP clients of a server on loopback. They do as little as they can, to leave the cores to the server."""

import asyncio
import base64
import json
import re
import socket
import time
from typing import NamedTuple

from filmgate.sources.records.tfrecord import frame

HOST = "127.0.0.1"
PREDICT = "/v1/models/filmgate:predict"


class Answer(NamedTuple):
    """One answered request."""

    seconds: float
    request: int
    """The request's place in the list that the clients were given."""
    body: bytes


def free_port() -> int:
    """A port of loopback on which nothing listens now."""
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def predict_request(record: bytes) -> bytes:
    """The bytes of a request to TensorFlow Serving's `:predict` route, for one serialized record."""
    body = json.dumps({"instances": [{"b64": base64.b64encode(record).decode()}]})
    return _post(PREDICT, "application/json", body.encode())


def tag_request(record: bytes) -> bytes:
    """The bytes of a request to `/tag`, for one serialized record."""
    return upload_request("a.tfrecord", frame(record))


def upload_request(name: str, content: bytes) -> bytes:
    """The bytes of a request to `/tag` that uploads one file."""
    head = f'--boundary\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    body = head.encode() + content + b"\r\n--boundary--\r\n"
    return _post("/tag?top_k=20", "multipart/form-data; boundary=boundary", body)


def _post(path: str, kind: str, body: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def send(port: int, request: bytes) -> socket.socket:
    """Sends a request, and returns its open connection without waiting for the answer."""
    connection = socket.create_connection((HOST, port))
    connection.sendall(request)
    return connection


def keep_asking(port: int, requests: list[bytes], clients: int, seconds: float) -> list[Answer]:
    """Has each client send one request after another for so long. Returns the answers, and raises if any is not 200."""
    answers: list[Answer] = []
    deadline = time.perf_counter() + seconds

    async def client() -> None:
        reader, writer = await asyncio.open_connection(HOST, port)
        while time.perf_counter() <= deadline:
            started = time.perf_counter()
            number = len(answers) % len(requests)
            writer.write(requests[number])
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(re.findall(rb"content-length: (\d+)", head)[0])
            body = await reader.readexactly(length)
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"A request failed: {body!r}")
            answers.append(Answer(time.perf_counter() - started, number, body))
        writer.close()

    async def all_clients() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(all_clients())
    return answers
