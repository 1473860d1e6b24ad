"""Starts a job's workers. When one fails it ends them all, and when one is lost it starts them again."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from filmgate.base.console import warn
from filmgate.base.errors import Failure, InputError
from filmgate.components.train.launch.relaunch import WorkerLost, until_trained
from filmgate.hardware.cluster import GAVE_UP, Cluster
from filmgate.hardware.devices import visible_gpus
from filmgate.hardware.placement import Placement
from filmgate.runs.step import FAILURE_FILE, failure_of, inherited


def launcher(run: str) -> Callable[[str, int], None]:
    """A function that takes a job's location and a number of workers, and runs them until the job is trained.

    On a cluster, several workers are pods. Otherwise they are processes beside this one.
    """

    def launch(job_uri: str, count: int) -> None:
        placement = Placement.current()
        if placement is None or (count == 1 and not placement.delegates):
            return run_workers(job_uri, count)
        if placement.cluster.train.gpus and not placement.delegates:
            warn("this pod only watches the workers, so its GPUs are idle. Compile with this config.")
        from filmgate.components.train.launch.pods import PodLauncher  # Kubernetes' client is slow to import

        return PodLauncher.in_this_pod(placement.cluster, run)(job_uri, count)

    return launch


def run_workers(job_uri: str, count: int) -> None:
    """Trains a job with `count` processes on this machine. Where `TF_CONFIG` is set, one process joins that cluster."""
    if Cluster.from_environment().size > 1:
        retries = 0  # a worker cannot rejoin others that something else has started
    else:
        placement = Placement.current() or Placement()
        retries = placement.cluster.retries
    until_trained(partial(_attempt, job_uri, count), job_uri, retries)


def _attempt(job_uri: str, count: int) -> None:
    """Starts the workers, and waits for them all to succeed. The first failure kills the rest, and is raised."""
    command = [sys.executable, "-P", "-m", "filmgate.components.train.worker", job_uri]
    with ExitStack() as stack:
        failure_folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = []
        for index, variables in enumerate(_environments(count)):
            environment = os.environ | variables | {FAILURE_FILE: str(failure_folder / str(index))}
            worker = subprocess.Popen(command, env=environment, pass_fds=inherited())
            stack.enter_context(worker)
            stack.callback(worker.kill)
            workers.append(worker)

        while True:
            statuses = [worker.poll() for worker in workers]
            if all(status == 0 for status in statuses):
                return
            failures = [
                _failure(index, status, failure_folder, count) for index, status in enumerate(statuses) if status
            ]
            if failures:
                # A reason that a worker gives explains the losses that follow from it.
                raise max(failures, key=lambda failure: (failure.status, not isinstance(failure, WorkerLost)))
            time.sleep(0.05)


def _failure(index: int, status: int, failure_folder: Path, count: int) -> Failure:
    reported = failure_of(status, failure_folder / str(index))
    if reported:
        return WorkerLost(str(reported)) if status == GAVE_UP else reported
    if status < 0:
        return WorkerLost(f"Training worker {index} was killed by signal {-status}.")
    # A worker whose peer has gone crashes in its next all-reduce.
    kind = WorkerLost if count > 1 else Failure
    return kind(f"Training worker {index} ended with status {status}.")


def _environments(count: int) -> list[dict[str, str]]:
    """For each process to start, the variables that give it its place among the workers and its share of the GPUs."""
    if count == 1 or Cluster.from_environment().size > 1:
        return [{}]
    addresses = _free_addresses(count)
    gpus = visible_gpus()
    if len(gpus) % count:
        raise InputError(f"train.workers is {count}, which does not divide this machine's {len(gpus)} GPUs")
    return [
        {"TF_CONFIG": Cluster(addresses, index).tf_config(), "CUDA_VISIBLE_DEVICES": ",".join(gpus[index::count])}
        for index in range(count)
    ]


def _free_addresses(count: int) -> tuple[str, ...]:
    # The sockets are all open at once, so that their ports differ.
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return tuple(f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners)
