"""Runs the graph on this machine, through `kfp.local`."""

import os
import shlex
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from filmgate import storage
from filmgate.base.console import DESCRIPTOR
from filmgate.base.errors import Failure
from filmgate.config import Config
from filmgate.hardware.private_apis import step_launcher
from filmgate.pipeline.warm import WarmSteps
from filmgate.runs.journal import LOGS, Journal
from filmgate.runs.manifests import Snapshot
from filmgate.runs.private_settings import PrivateSettings
from filmgate.runs.step import FAILURE_FILE, LIFELINE, STEP_ENVIRONMENT, failure_of


class _StepLauncher(ExitStack):
    """Starts each step as a process that shares the terminal, and keeps the first failure.

    It stands in for kfp.local's task handler: kfp calls it with a step's command, and then calls `run`.
    """

    def __init__(self, log: TextIO, failure_file: Path, secrets: dict[str, str]) -> None:
        super().__init__()
        self.failure: Failure | None = None
        self._failure_file = failure_file
        self._warm: WarmSteps | None = None
        self._started: set[str] = set()
        terminal = os.dup(2)
        # Only this process holds the writing end, so a step sees the pipe close if it dies.
        lifeline, writing_end = os.pipe()
        for descriptor in (terminal, lifeline, writing_end):
            self.callback(os.close, descriptor)
        channels = {DESCRIPTOR: str(terminal), LIFELINE: str(lifeline), FAILURE_FILE: str(failure_file)}
        self._environment = os.environ | secrets | STEP_ENVIRONMENT | channels
        self._options: dict[str, Any] = {"stdout": log, "stderr": log, "pass_fds": [terminal, lifeline]}
        if sys.platform == "linux":  # macOS's libraries do not survive a fork
            self._warm = WarmSteps(env=self._environment, **self._options)
            self.callback(self._warm.close)

    def __call__(self, full_command: list[str], env_vars: dict[str, str], **_: Any) -> "_StepLauncher":
        self._command = full_command
        self._step_variables = env_vars
        return self

    def run(self) -> Any:
        """Runs the step to its end, and returns kfp's status for it."""
        from kfp.local.status import Status

        shell, flags, script, source, *arguments = self._command
        step = arguments[arguments.index("--function_to_execute") + 1]
        self._started.add(step)
        # A night with nothing new ends before TensorFlow is imported, and does not wait for it.
        is_quiet = self._started <= {"snapshot", "notify"}
        status = None
        if self._warm and not is_quiet:
            status = self._warm.run(source, arguments, self._step_variables)
        if status is None:
            command = [shell, flags, script.replace("python3", shlex.quote(sys.executable)), source, *arguments]
            status = subprocess.call(command, env=self._environment | self._step_variables, **self._options)
        if status and not self.failure:  # the first explains the rest
            self.failure = failure_of(status, self._failure_file) or Failure(f"A step ended with status {status}.")
        return Status.FAILURE if status else Status.SUCCESS


def run_locally(config: Config, workdir: str) -> Snapshot:
    """Runs the whole pipeline, and returns its snapshot, under whose key the registry now has an outcome.

    Raises the failure of the first step that fails.
    """
    run = f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
    logs = storage.scratch(storage.join(workdir, LOGS))
    with (
        tempfile.TemporaryDirectory(prefix="filmgate-") as root,
        tempfile.NamedTemporaryFile(
            "a", buffering=1, dir=logs, prefix=f"run-{run}-", suffix=".log", delete=False
        ) as log,
    ):
        # A config may be too long for a parameter. Its private settings are kept out of files and logs.
        settings = Path(root, "config.json")
        settings.write_text(config.model_dump_json(exclude_defaults=True, exclude={"webhook"}), encoding="utf-8")
        secrets = PrivateSettings.of(config).environment()
        launcher = _StepLauncher(log.file, Path(root, "failure"), secrets)  # type: ignore[arg-type]
        with launcher, redirect_stdout(log), redirect_stderr(log):
            _run_graph(launcher, root, run, config=str(settings), workdir=workdir)
    if launcher.failure is None:
        snapshot = Journal(workdir, run).manifest("snapshot", Snapshot)
        assert snapshot, "a step that succeeds publishes its manifest"
        return snapshot
    if launcher.failure.status == Failure.status:  # not bad input, so the log may tell more
        raise Failure(f"{launcher.failure}\n{_last_error(Path(log.name))}The steps' log is {log.name}")
    raise launcher.failure


def _run_graph(launcher: _StepLauncher, root: str, run: str, **parameters: str) -> None:
    # Imported only now, while the launcher's warm process imports TensorFlow.
    from kfp import local
    from kfp.local import subprocess_task_handler

    from filmgate.pipeline.graph import build_pipeline

    with step_launcher(subprocess_task_handler, launcher):
        runner = local.SubprocessRunner(use_venv=False)
        local.init(runner, pipeline_root=root, workspace_root=f"{root}/workspace", raise_on_error=False)
        build_pipeline(None, run=run)(**parameters)


def _last_error(log: Path) -> str:
    """The last traceback in the log, or "" if there is none."""
    _, heading, rest = log.read_text(errors="replace").rpartition("Traceback (most recent call last):\n")
    if not heading:
        return ""
    lines = [heading]
    for line in rest.splitlines(keepends=True):
        lines.append(line)
        if not line.startswith(" "):  # the exception itself, after its indented frames
            break
    return "".join(lines)
