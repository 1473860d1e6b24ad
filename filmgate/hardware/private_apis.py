"""The places where a library has no public way to do what is needed. A test holds each."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NoReturn

KFP_RUNTIME = "_KFP_RUNTIME"
"""Tells kfp that it runs inside a step, so that it imports only what a step needs."""


def skip_gradient_sum(optimizer: Any) -> None:
    """Tells a Keras optimizer on TensorFlow that its gradients are already summed over the replicas.

    Keras clips each replica's gradient before it sums them, so results would depend on the worker count.
    """
    optimizer._all_reduce_sum_gradients = list


def import_kfp_without_client() -> None:
    """Imports kfp for a local run. Its client, with Kubernetes's, would take a fifth of a night with nothing new."""
    os.environ[KFP_RUNTIME] = "true"
    try:
        import_module("kfp")
    finally:
        del os.environ[KFP_RUNTIME]


@contextmanager
def step_launcher(module: Any, launcher: Any) -> Iterator[None]:
    """Makes kfp.local's `subprocess_task_handler` start each step with `launcher(full_command=, ...).run()`.

    Its own launcher hides the terminal from a progress bar, drops the exit status, and rewrites "python3" in
    users' paths.
    """
    original = module.SubprocessTaskHandler
    module.SubprocessTaskHandler = launcher
    try:
        yield
    finally:
        module.SubprocessTaskHandler = original


@contextmanager
def stateless_dofns(userstate: Any) -> Iterator[None]:
    """Tells Beam's `userstate` module that no DoFn has state or timers.

    It would read the signature of each method of each DoFn many times over, which is a quarter of a small analysis.
    A Beam that has no such function runs as it would have.
    """
    original = getattr(userstate, "get_dofn_specs", None)
    userstate.get_dofn_specs = lambda dofn: (set(), set())
    try:
        yield
    finally:
        userstate.get_dofn_specs = original


def exit_quickly(status: int) -> NoReturn:
    """Ends the process after its exit handlers, without taking the interpreter apart.

    With TensorFlow imported, that touches millions of objects, and a fork must first copy each of their pages.
    It waits for no thread, so one that writes anything must have been joined.
    """
    try:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def set_join_timeout(workers: int, seconds: float) -> None:
    """Sets how long a `MultiWorkerMirroredStrategy` waits for its workers. It takes no such argument."""
    from tensorflow.python.distribute.collective_all_reduce_strategy import context, coordination_config_pb2

    context.context().configure_coordination_service(
        "standalone",
        service_leader="/job:worker/task:0",
        cluster_register_timeout_in_ms=round(1000 * seconds),
        coordinated_jobs=[coordination_config_pb2.CoordinatedJob(name="worker", num_tasks=workers)],
    )
