"""`filmgate serve` under load, on Linux: beside a plain wrapper of the same SavedModel, and while versions change."""

import asyncio
import base64
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import typer
from tabulate import tabulate

from filmgate.registry import EXPORT, Registry, decisions, find_model
from filmgate.sources.records.tfrecord import frame, read_records

PREDICT = "/v1/models/filmgate:predict"
app = typer.Typer(help=__doc__)


@app.command(hidden=True)
def plain(registry: Path, port: int) -> None:
    """What a team would write: a FastAPI route that calls the SavedModel, in FastAPI's own threads."""
    import tensorflow as tf
    import uvicorn
    from fastapi import FastAPI

    loaded, wrapper = tf.saved_model.load(find_model(str(registry)).path(EXPORT)), FastAPI()

    @wrapper.post(PREDICT)
    def predict(request: dict[str, Any]) -> dict[str, Any]:
        records = tf.constant([base64.b64decode(each["b64"]) for each in request["instances"]])
        outputs = loaded.signatures["serving_default"](example_bytes=records)
        return {name: values.numpy().tolist() for name, values in outputs.items()}

    uvicorn.run(wrapper, port=port, log_level="warning")


@app.command()
def speed(registry: Path, shard: Path, seconds: float = 4, rounds: int = 3) -> None:
    """Each request is one record of SHARD. The servers take turns, and share the cores with the clients."""
    records = _records(shard)
    predicts, tags = list(map(_predict_request, records)), list(map(_tag_request, records))
    with _server(["benchmarks.serve", "plain", str(registry)]) as (theirs, _), _filmgate(registry) as (ours, _):
        targets = {"plain": (theirs, predicts), ":predict": (ours, predicts), "/tag": (ours, tags)}
        for port, requests in targets.values():
            asyncio.run(_load(port, requests, 32, _after(1)))
        rows = []
        for clients in (1, 32):
            found: dict[str, list[list[float]]] = {name: [] for name in targets}
            for name in [*targets] * rounds:
                times = [each[0] for each in asyncio.run(_load(*targets[name], clients, _after(seconds)))]
                found[name].append([len(times) / seconds, *1000 * np.percentile(times, [50, 99])])
            for name, runs in found.items():
                columns = [*np.transpose(runs), np.array(runs)[:, 0] / np.array(found["plain"])[:, 0]]
                rows.append(
                    [
                        clients,
                        name,
                        *(f"{min(x):.{d}f} to {max(x):.{d}f}" for x, d in zip(columns, (0, 1, 1, 1), strict=True)),
                    ]
                )
    print(tabulate(rows, ["clients", "server", "requests/s", "p50, ms", "p99, ms", "× plain"], "github"))


@app.command()
def swaps(registry: Path, shard: Path, changes: int = 10) -> None:
    """Rolls back and promotes in turn, on a copy of a registry with two models, while 16 clients ask."""
    import filmgate

    requests = list(map(_tag_request, _records(shard)))
    with tempfile.TemporaryDirectory() as folder:
        copy = Registry(shutil.copytree(registry, f"{folder}/registry"))
        first, last = copy.versions()[0], copy.versions()[-1]
        with _filmgate(Path(copy.location)) as (port, process):
            answers, memory = [], []

            def serve_for(done: Callable[[], bool]) -> None:
                answers.extend(asyncio.run(_load(port, requests, 16, done)))
                memory.append(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0])

            serve_for(_after(3))
            for turn in range(changes):
                decisions.promote(copy, last.model, "x") if turn % 2 else decisions.roll_back(copy, first.number, "x")
                serve_for(_after(4))
        best = {x.model: filmgate.load(copy.model(x.model).folder).scores(shard).max(axis=1) for x in (first, last)}
        of_version = {each.number: best.get(each.model) for each in copy.versions()}
    replies = [(at, json.loads(body)) for _, at, body in answers]
    worst = max(abs(np.take(of_version[x["version"]], at) - x["videos"][0]["tags"][0]["score"]) for at, x in replies)  # type: ignore[arg-type]
    print(f"{len(replies):,} requests, all answered, by {len({x['version'] for _, x in replies})} versions")
    print(f"Largest difference from the named version's score: {worst:.1e}")
    print("Private memory after each change, MB:", *(int(each) >> 10 for each in memory))


@app.command()
def crowded(registry: Path, long_video: Path, short_video: Path) -> None:
    """Times a short video file alone, then after two long uploads whose callers leave, then beside two that stay."""
    long_request = _upload_request(long_video.name, long_video.read_bytes())
    short_request = _upload_request(short_video.name, short_video.read_bytes())

    def send(port: int, request: bytes) -> socket.socket:
        caller = socket.create_connection(("127.0.0.1", port))
        caller.sendall(request)
        return caller

    def time_short(port: int, case: str) -> None:
        started = time.perf_counter()
        with send(port, short_request) as caller, caller.makefile() as answer:
            status = answer.readline().strip()
        print(f"{case}: {time.perf_counter() - started:.1f} s, {status}", flush=True)

    with _filmgate(registry) as (port, _):
        time_short(port, "The first request")
        time_short(port, "Alone")
        with send(port, long_request), send(port, long_request):
            time.sleep(3)
        time_short(port, "After two long uploads whose callers left")
        with send(port, long_request), send(port, long_request):
            time.sleep(3)
            time_short(port, "Beside two long uploads")


def _records(shard: Path) -> list[bytes]:
    with shard.open("rb") as file:
        return [each for each in islice(read_records(file), 200) if isinstance(each, bytes)]


def _post(path: str, kind: str, body: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def _predict_request(record: bytes) -> bytes:
    body = json.dumps({"instances": [{"b64": base64.b64encode(record).decode()}]})
    return _post(PREDICT, "application/json", body.encode())


def _tag_request(record: bytes) -> bytes:
    return _upload_request("a.tfrecord", frame(record))


def _upload_request(name: str, content: bytes) -> bytes:
    head = f'--boundary\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    body = head.encode() + content + b"\r\n--boundary--\r\n"
    return _post("/tag?top_k=20", "multipart/form-data; boundary=boundary", body)


def _after(seconds: float) -> Callable[[], bool]:
    end = time.perf_counter() + seconds
    return lambda: time.perf_counter() > end


async def _load(
    port: int, requests: list[bytes], clients: int, done: Callable[[], bool]
) -> list[tuple[float, int, bytes]]:
    """Each answer's time, request and body. The clients are bare, to leave the cores to the server."""
    answers: list[tuple[float, int, bytes]] = []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while not done():
            started, at = time.perf_counter(), len(answers) % len(requests)
            writer.write(requests[at])
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"A request failed: {body!r}")
            answers.append((time.perf_counter() - started, at, body))
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return answers


def _filmgate(registry: Path) -> AbstractContextManager[tuple[int, int]]:
    return _server(["filmgate", "serve", "--model", str(registry), "--port"])


@contextmanager
def _server(arguments: list[str]) -> Iterator[tuple[int, int]]:
    """The port and the process id of a module that takes a port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen([sys.executable, "-m", *arguments, str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield port, process.pid
        finally:
            process.terminate()


if __name__ == "__main__":
    app()
