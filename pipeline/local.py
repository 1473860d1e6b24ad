"""Runs the graph on this machine, through `kfp.local`."""

import os
import shlex
import subprocess
import sys
import tempfile
import uuid
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from kfp import local
from kfp.local import subprocess_task_handler
from kfp.local.status import Status

from filmgate import storage
from filmgate.config import WEBHOOK, Config
from filmgate.pipeline.graph import build_pipeline
from filmgate.runtime import DESCRIPTOR, FAILURE_FILE, LIFELINE, Failure, failure_of
from filmgate.runtime.journal import LOGS, Journal
from filmgate.runtime.manifests import Snapshot
from filmgate.runtime.private_apis import step_launcher


@dataclass
class _StepLauncher:
    """Starts each step as a process that shares the terminal, and keeps the first failure."""

    log: TextIO
    failure_file: Path
    secrets: dict[str, str]
    failure: Failure | None = None

    def __call__(self, full_command: list[str], env_vars: dict[str, str], **_: Any) -> "_StepLauncher":
        shell, flags, script, *arguments = full_command
        self._command = [shell, flags, script.replace("python3", shlex.quote(sys.executable)), *arguments]
        self._settings = env_vars
        return self

    def run(self) -> Status:
        lifeline, held = os.pipe()
        with os.fdopen(os.dup(2)) as terminal, os.fdopen(lifeline), os.fdopen(held, "w"):
            channels = {DESCRIPTOR: str(terminal.fileno()), LIFELINE: str(lifeline)}
            channels[FAILURE_FILE] = str(self.failure_file)
            status = subprocess.call(
                self._command,
                env=self.secrets | os.environ | self._settings | channels,
                stdout=self.log,
                stderr=self.log,
                pass_fds=[terminal.fileno(), lifeline],
            )
        if status and not self.failure:  # the first explains the rest
            self.failure = failure_of(status, self.failure_file) or Failure(f"A step ended with status {status}.")
        return Status.FAILURE if status else Status.SUCCESS


def run_locally(config: Config, workdir: str) -> Snapshot:
    """The run's snapshot, under whose key the registry now has an outcome."""
    run = f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
    logs = storage.scratch(storage.join(workdir, LOGS))
    with (
        tempfile.TemporaryDirectory(prefix="filmgate-") as root,
        tempfile.NamedTemporaryFile(
            "a", buffering=1, dir=logs, prefix=f"run-{run}-", suffix=".log", delete=False
        ) as log,
    ):
        # A config may be too long for a parameter. The webhook's address is kept out of files and logs.
        settings = Path(root, "config.json")
        settings.write_text(config.model_dump_json(exclude_defaults=True, exclude={"webhook"}), encoding="utf-8")
        launcher = _StepLauncher(log.file, Path(root, "failure"), {WEBHOOK: config.webhook or ""})  # type: ignore[arg-type]
        with step_launcher(subprocess_task_handler, launcher), redirect_stdout(log), redirect_stderr(log):
            runner = local.SubprocessRunner(use_venv=False)
            local.init(runner, pipeline_root=root, workspace_root=f"{root}/workspace", raise_on_error=False)
            build_pipeline(None, run=run)(config=str(settings), workdir=workdir)
    if launcher.failure is None:
        snapshot = Journal(workdir, run).manifest("snapshot", Snapshot)
        assert snapshot, "a step that succeeds publishes its manifest"
        return snapshot
    if launcher.failure.status == Failure.status:
        raise Failure(f"{launcher.failure}\n{_last_error(Path(log.name))}The steps' log is {log.name}")
    raise launcher.failure


def _last_error(log: Path) -> str:
    """The last traceback in the log, if there is one."""
    _, mark, rest = log.read_text(errors="replace").rpartition("Traceback (most recent call last):\n")
    lines = rest.splitlines(keepends=True)
    end = next((at for at, line in enumerate(lines) if not line.startswith(" ")), len(lines))
    return mark and mark + "".join(lines[: end + 1])
