"""`filmgate serve` under load, on Linux: beside a plain wrapper of the same SavedModel, and while versions change."""

import base64
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer
from tabulate import tabulate

from benchmarks.clients import HOST, PREDICT, free_port, keep_asking, predict_request, send, tag_request, upload_request
from benchmarks.memory import private_megabytes
from filmgate.registry import EXPORT, Registry, decisions, find_model
from filmgate.sources.records.tfrecord import read_records

MOST_RECORDS = 200
SWAP_CLIENTS = 16

app = typer.Typer(help=__doc__)


class _Server(NamedTuple):
    port: int
    process_id: int


@app.command(hidden=True)
def plain(registry: Path, port: int) -> None:
    """What a team would write: a FastAPI route that calls the SavedModel, in FastAPI's own threads."""
    import tensorflow as tf
    import uvicorn
    from fastapi import FastAPI

    saved_model = tf.saved_model.load(find_model(str(registry)).path(EXPORT))
    wrapper = FastAPI()

    @wrapper.post(PREDICT)
    def predict(request: dict[str, Any]) -> dict[str, Any]:
        records = tf.constant([base64.b64decode(instance["b64"]) for instance in request["instances"]])
        outputs = saved_model.signatures["serving_default"](example_bytes=records)
        return {name: values.numpy().tolist() for name, values in outputs.items()}

    uvicorn.run(wrapper, port=port, log_level="warning")


@app.command()
def speed(registry: Path, shard: Path, seconds: float = 4, rounds: int = 3) -> None:
    """Requests a second and latency, for 1 and for 32 clients.

    Each request is one record of SHARD. The servers take turns, and share the cores with the clients.
    """
    records = _records(shard)
    predict_requests = [predict_request(record) for record in records]
    tag_requests = [tag_request(record) for record in records]
    rows = []
    with _server(["benchmarks.serve", "plain", str(registry)]) as wrapper, _filmgate(registry) as server:
        targets = {
            "plain": (wrapper.port, predict_requests),
            ":predict": (server.port, predict_requests),
            "/tag": (server.port, tag_requests),
        }
        for port, requests in targets.values():
            keep_asking(port, requests, clients=32, seconds=1)  # warms the server up
        for clients in (1, 32):
            rows += _speed_rows(targets, clients, seconds, rounds)
    print(tabulate(rows, ["clients", "server", "requests/s", "p50, ms", "p99, ms", "× plain"], "github"))


def _speed_rows(targets: dict[str, tuple[int, list[bytes]]], clients: int, seconds: float, rounds: int) -> list[list]:
    """A row for each target, which is a port and its requests. A cell has the range over the rounds."""
    figures: dict[str, list[list[float]]] = {name: [] for name in targets}
    for _ in range(rounds):
        for name, (port, requests) in targets.items():
            latencies = [answer.seconds for answer in keep_asking(port, requests, clients, seconds)]
            p50, p99 = 1000 * np.percentile(latencies, [50, 99])
            figures[name].append([len(latencies) / seconds, p50, p99])
    plain_rates = np.array(figures["plain"])[:, 0]
    rows = []
    for name in targets:
        rates, p50s, p99s = np.transpose(figures[name])
        rows.append([clients, name, _range(rates, 0), _range(p50s, 1), _range(p99s, 1), _range(rates / plain_rates, 1)])
    return rows


def _range(values: np.ndarray, digits: int) -> str:
    return f"{values.min():.{digits}f} to {values.max():.{digits}f}"


@app.command()
def swaps(registry: Path, shard: Path, changes: int = 10) -> None:
    """Rolls back and promotes in turn, on a copy of a registry with two models, while 16 clients ask."""
    requests = [tag_request(record) for record in _records(shard)]
    with tempfile.TemporaryDirectory() as folder:
        copy = Registry(shutil.copytree(registry, f"{folder}/registry"))
        first = copy.versions()[0]
        last = copy.versions()[-1]
        with _filmgate(Path(copy.location)) as server:
            answers = keep_asking(server.port, requests, SWAP_CLIENTS, seconds=3)
            megabytes = [private_megabytes(server.process_id)]
            for change in range(changes):
                if change % 2:
                    decisions.promote(copy, last.model, "x")
                else:
                    decisions.roll_back(copy, first.number, "x")
                answers += keep_asking(server.port, requests, SWAP_CLIENTS, seconds=4)
                megabytes.append(private_megabytes(server.process_id))
        top_scores = {model: _top_scores(copy, model, shard) for model in (first.model, last.model)}
        model_of_version = {version.number: version.model for version in copy.versions()}

    versions = set()
    differences = []
    for answer in answers:
        reply = json.loads(answer.body)
        versions.add(reply["version"])
        expected = top_scores[model_of_version[reply["version"]]][answer.request]
        differences.append(abs(expected - reply["videos"][0]["tags"][0]["score"]))
    print(f"{len(answers):,} requests, all answered, by {len(versions)} versions")
    print(f"Largest difference from the named version's score: {max(differences):.1e}")
    print("Private memory after each change, MB:", *map(int, megabytes))


def _top_scores(registry: Registry, model: str, shard: Path) -> np.ndarray:
    """[videos]: the highest score that a stored model gives each video of a shard."""
    import filmgate

    return filmgate.load(registry.model(model).folder).scores(shard).max(axis=1)


@app.command()
def crowded(registry: Path, long_video: Path, short_video: Path) -> None:
    """Times a short video file alone, then after two long uploads whose callers leave, then beside two that stay."""
    long_request = upload_request(long_video.name, long_video.read_bytes())
    short_request = upload_request(short_video.name, short_video.read_bytes())

    def time_short(port: int, case: str) -> None:
        started = time.perf_counter()
        with send(port, short_request) as connection, connection.makefile() as answer:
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
        return [record for record in islice(read_records(file), MOST_RECORDS) if isinstance(record, bytes)]


def _filmgate(registry: Path) -> AbstractContextManager[_Server]:
    return _server(["filmgate", "serve", "--model", str(registry), "--port"])


@contextmanager
def _server(arguments: list[str]) -> Iterator[_Server]:
    """Runs `python -m ARGUMENTS PORT` on a free port, and yields once it listens."""
    port = free_port()
    with subprocess.Popen([sys.executable, "-m", *arguments, str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection((HOST, port)):
                    break
                time.sleep(0.2)
            yield _Server(port, process.pid)
        finally:
            process.terminate()


if __name__ == "__main__":
    app()
