"""A process that imports each library once, and forks for each step of a local run.

It is itself a fork of the command, so it starts with filmgate imported. TensorFlow, which takes seconds, is imported
only once a run has work to do. A step is still a process of its own, which kfp's executor runs.
"""

import gc
import os
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from filmgate.base.console import console
from filmgate.hardware.imports import import_tensorflow
from filmgate.hardware.private_apis import KFP_RUNTIME, exit_quickly
from filmgate.runs.step import FORKED

INTERRUPT_SECONDS = 1
"""After Ctrl-C, how long a step has to finish its checkpoint and remove its drafts. It then ends with the launcher."""
_STEPS_WITH_TENSORFLOW = ("preprocess", "train", "evaluate")
_LATER_STAGES = (
    "filmgate.components.train.trainer",
    "filmgate.components.train.stage",
    "filmgate.components.evaluate.stage",
)


class StepCall(NamedTuple):
    """One step, as kfp's executor is to run it."""

    source: str
    """The component's code."""
    arguments: list[str]
    environment: dict[str, str]
    log: str
    """The file to which its output is added."""

    @property
    def name(self) -> str:
        """Such as "train"."""
        return self.arguments[self.arguments.index("--function_to_execute") + 1]


def can_fork() -> bool:
    """Whether a fork of this process would work. macOS's libraries, other threads and TensorFlow's do not survive."""
    return sys.platform == "linux" and threading.active_count() == 1 and "tensorflow" not in sys.modules


class WarmSteps:
    """Starts the warm process, and sends it steps. That process closes `own_descriptor`, which is the caller's."""

    def __init__(self, own_descriptor: int) -> None:
        self._connection, child_end = Pipe()

        def serve() -> None:
            self._connection.close()
            os.close(own_descriptor)
            _serve(child_end)

        self._process = _fork(serve)
        child_end.close()

    def run(self, step: StepCall) -> int | None:
        """Runs a step, and returns its exit status. None if the warm process was already gone."""
        try:
            self._connection.send(step)
        except ConnectionError:
            return None
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):  # it died during the step
            return 1
        except KeyboardInterrupt:
            self._connection.poll(INTERRUPT_SECONDS)
            raise

    def close(self) -> None:
        """Ends the warm process."""
        os.kill(self._process, signal.SIGKILL)
        os.waitpid(self._process, 0)
        self._connection.close()


def _fork(work: Callable[[], None]) -> int:
    """Does the work in a fork of this process, and returns that one's id. The fork never returns to the caller."""
    sys.stdout.flush()
    process = os.fork()
    if process:
        return process
    status = 1
    try:
        work()
        status = 0
    except BaseException as error:
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            status = error.code or 0
        else:
            traceback.print_exc()
    finally:
        exit_quickly(status)


def _serve(launcher: Connection) -> None:
    """Forks for each step that the launcher sends, and answers with its exit status."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher and the step answer that, and this ends with them
    if not sys.flags.safe_path:
        del sys.path[0]  # a file in the current folder must not shadow a module
    os.environ[KFP_RUNTIME] = "true"  # as kfp's own command has it
    executor = import_module("kfp.dsl.executor_main")
    while True:
        try:
            step = launcher.recv()
        except (EOFError, ConnectionError):
            return
        _take_surroundings(step)
        if step.name in _STEPS_WITH_TENSORFLOW:
            import_tensorflow(keras=True)  # that starts no runtime and touches no GPU, so a fork is still safe
            import_module("pandas")  # or pyarrow would, in each step
        gc.freeze()
        child = _fork(partial(_run_step, executor, step, launcher))
        _import_during(step.name)
        _, wait_status = os.waitpid(child, 0)
        launcher.send(os.waitstatus_to_exitcode(wait_status))


def _take_surroundings(step: StepCall) -> None:
    """Gives this process the step's environment and log, which also hold for what it imports on the step's behalf."""
    os.environ.update(step.environment)
    console.cache_clear()
    with Path(step.log).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def _import_during(step: str) -> None:
    """Imports what the later steps need, while this one works."""
    if step == "extract":
        import_tensorflow(keras=True)
    elif step == "preprocess":
        for name in _LATER_STAGES:
            import_module(name)


def _run_step(executor: ModuleType, step: StepCall, launcher: Connection) -> None:
    launcher.close()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ[FORKED] = "1"
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "ephemeral_component.py")
        module.write_text(step.source, encoding="utf-8")
        sys.argv[1:] = ["--component_module_path", str(module), *step.arguments]
        executor.executor_main()
