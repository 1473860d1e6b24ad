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
from typing import Any

from filmgate.hardware.imports import import_tensorflow
from filmgate.runs.step import FORKED

# The trainer's and the evaluator's modules are imported while an earlier step works.
_FIRST = ("filmgate.runs.journal", "filmgate.runs.manifests")
_LATER = ("filmgate.components.train.trainer", "filmgate.components.train.stage", "filmgate.components.evaluate.stage")


class WarmSteps:
    """The launcher's side. `options` are those of `subprocess.Popen`, and every step inherits them."""

    def __init__(self, pass_fds: list[int], **options: Any) -> None:
        replies, theirs = os.pipe()
        command = [sys.executable, "-P", "-m", "filmgate.pipeline.warm", str(theirs)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[*pass_fds, theirs], **options)
        os.close(theirs)
        self._replies = os.fdopen(replies)

    def run(self, source: str, arguments: list[str], environment: dict[str, str]) -> int | None:
        """A component's exit status, or None if this process is gone."""
        assert self._process.stdin
        if self._process.poll() is not None:
            return None
        self._process.stdin.write(json.dumps([source, arguments, environment]).encode() + b"\n")
        self._process.stdin.flush()
        return int(self._replies.readline() or self._process.wait() or 1)

    def close(self) -> None:
        with self._process, self._replies:
            self._process.kill()


def main(replies: int) -> None:
    os.environ["_KFP_RUNTIME"] = "true"  # as kfp's own command has it
    executor = import_module("kfp.dsl.executor_main")
    gc.set_threshold(100_000)  # importing and tracing make millions of objects, and little garbage
    # Importing starts no runtime and touches no GPU, so a fork is safe.
    import_tensorflow(keras=True)
    _import(_FIRST)
    for line in sys.stdin:
        if child := os.fork():
            _import(_LATER)
            os.write(replies, f"{os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}\n".encode())
            continue
        os.close(replies)
        source, arguments, environment = json.loads(line)
        os.environ.update(environment, **{FORKED: "1"})
        with tempfile.TemporaryDirectory() as folder:
            (module := Path(folder, "ephemeral_component.py")).write_text(source, encoding="utf-8")
            sys.argv[1:] = ["--component_module_path", str(module), *arguments]
            executor.executor_main()
        gc.freeze()  # or exiting would first collect all that the step has traced
        break


def _import(modules: tuple[str, ...]) -> None:
    for name in modules:
        import_module(name)
    gc.freeze()


if __name__ == "__main__":
    main(int(sys.argv[1]))
