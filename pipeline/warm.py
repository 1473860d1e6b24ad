"""A process that imports TensorFlow once, and forks for each step of a local run.

Importing takes seconds, and three steps need it. A step is still a process of its own, which kfp's executor runs.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from filmgate.hardware.imports import import_tensorflow
from filmgate.runs.step import FORKED

# The trainer's and the evaluator's modules are imported while an earlier step works.
_FIRST = ("filmgate.runs.journal", "filmgate.runs.manifests")
_LATER = ("filmgate.components.train.trainer", "filmgate.components.train.stage", "filmgate.components.evaluate.stage")


class WarmSteps:
    """Starts the warm process, and sends it steps.

    `options` are those of `subprocess.Popen`, and every step inherits them.
    """

    def __init__(self, pass_fds: list[int], **options: Any) -> None:
        replies, child_end = os.pipe()
        command = [sys.executable, "-P", "-m", "filmgate.pipeline.warm", str(child_end)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[*pass_fds, child_end], **options)
        os.close(child_end)
        self._replies = os.fdopen(replies)

    def run(self, source: str, arguments: list[str], environment: dict[str, str]) -> int | None:
        """Runs the component with this source code, and returns its exit status. None if the process is gone."""
        assert self._process.stdin
        if self._process.poll() is not None:
            return None
        self._process.stdin.write(json.dumps([source, arguments, environment]).encode() + b"\n")
        self._process.stdin.flush()
        reply = self._replies.readline()
        if reply:
            return int(reply)
        return self._process.wait() or 1  # it died during the step

    def close(self) -> None:
        """Ends the warm process."""
        with self._process, self._replies:
            self._process.kill()


def main(replies: int) -> None:
    """Forks for each step on standard input, and writes each one's exit status to the descriptor `replies`."""
    os.environ["_KFP_RUNTIME"] = "true"  # as kfp's own command has it
    executor = import_module("kfp.dsl.executor_main")
    gc.set_threshold(100_000)  # importing and tracing make millions of objects, and little garbage
    # Importing starts no runtime and touches no GPU, so a fork is safe.
    import_tensorflow(keras=True)
    _import(_FIRST)
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            os.close(replies)
            _run_step(executor, *json.loads(line))
            return
        _import(_LATER)
        _, wait_status = os.waitpid(child, 0)
        os.write(replies, f"{os.waitstatus_to_exitcode(wait_status)}\n".encode())


def _run_step(executor: ModuleType, source: str, arguments: list[str], environment: dict[str, str]) -> None:
    os.environ.update(environment)
    os.environ[FORKED] = "1"
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "ephemeral_component.py")
        module.write_text(source, encoding="utf-8")
        sys.argv[1:] = ["--component_module_path", str(module), *arguments]
        executor.executor_main()
    gc.freeze()  # or exiting would first collect all that the step has traced


def _import(modules: tuple[str, ...]) -> None:
    for name in modules:
        import_module(name)
    gc.freeze()


if __name__ == "__main__":
    main(int(sys.argv[1]))
