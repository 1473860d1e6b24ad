"""The journal of a run: each step's manifest, or why it failed.

KFP passes on neither a failure's reason nor its exit status, and retries every failure alike. Through the
journal a retry learns that the data was refused, the last step learns how the run ended, and `clean` learns
which work was used.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar, get_args

from filmgate import storage
from filmgate.base.errors import Failure, InputError, system_faults
from filmgate.registry import moved
from filmgate.runs.manifests import Snapshot
from filmgate.runs.step import reporting
from filmgate.storage.documents import Document

D = TypeVar("D", bound=Document)
Step = Literal["snapshot", "extract", "preprocess", "train", "evaluate", "push"]

RUNS = "runs"
TRIAL = "trial-"
"""Starts the name of a journal of `train` or `tune`, which ends before the gate."""
LOGS = "logs"
STEPS: tuple[Step, ...] = get_args(Step)


class StepFailure(Document):
    """Why a step failed. `refused` says that the user's input was at fault, so that a retry would not help."""

    format: int = 2
    message: str
    refused: bool
    workdir: str | None = None
    """Where the work folder was then. Format 1 does not say."""


class Journal:
    """The folder `runs/RUN` of a work folder, which has a file for each step that has finished or failed."""

    def __init__(self, workdir: str, run: str) -> None:
        self.run = run
        self.workdir = storage.resolve(workdir)
        self.folder = storage.join(self.workdir, RUNS, run)

    @contextmanager
    def step(self, name: Step) -> Iterator[Callable[..., None]]:
        """Records how a step ends. Yields `publish(manifest, artifact_path)`, to call on success."""

        def publish(manifest: Document, artifact_path: str | None = None) -> None:
            self.keep(name, manifest)
            if artifact_path:
                Path(artifact_path).write_bytes(manifest.encode())

        with reporting():
            if self.run.startswith("{{"):
                raise InputError("This Kubeflow Pipelines server does not tell steps their run's id. Upgrade it.")
            earlier = self.failure(name)
            if earlier and earlier.refused:
                raise InputError(earlier.message)
            try:
                with system_faults():
                    yield publish
            except Exception as error:
                self._record_failure(name, error)
                raise

    def keep(self, name: Step, manifest: Document) -> None:
        """Stores a step's manifest, which marks the step as finished."""
        storage.write_bytes(self._uri(name), manifest.encode())

    def manifest(self, name: Step, kind: type[D]) -> D | None:
        """A step's manifest, read as a `kind`. None if the step has not finished."""
        return kind.find(self._uri(name))

    def failure(self, name: Step) -> StepFailure | None:
        """Why a step last failed, if it has. Its paths are those of today, should the project have moved."""
        failure = StepFailure.find(self._uri(f"{name}-failure"))
        if failure is None:
            return None
        old_workdir = failure.workdir
        if old_workdir is None:
            snapshot = self.manifest("snapshot", Snapshot)
            old_workdir = snapshot.workdir if snapshot else self.workdir
        message = moved.with_project_moved(failure.message, old_workdir, self.workdir)
        return failure.model_copy(update={"message": message})

    def snapshot(self) -> Snapshot | None:
        """The run's snapshot, with the work folder and the registry where they are now."""
        snapshot = self.manifest("snapshot", Snapshot)
        if snapshot is None:
            return None
        registry = moved.registry_now(snapshot.registry, snapshot.workdir, self.workdir)
        return snapshot.model_copy(update={"workdir": self.workdir, "registry": registry})

    def has(self, name: Step) -> bool:
        """Whether a step has finished."""
        return storage.exists(self._uri(name))

    def has_ended(self) -> bool:
        """Whether the run is over for good. False for one that is under way, was killed, or may yet be retried."""
        last_step: Step = "train" if self.run.startswith(TRIAL) else "push"
        if self.has(last_step):
            return True
        failures = [self.failure(name) for name in STEPS]
        if any(failure and failure.refused for failure in failures):
            return True
        snapshot = self.manifest("snapshot", Snapshot)
        return snapshot is not None and snapshot.unchanged

    def first_unfinished(self, snapshot: Snapshot | None) -> Step | None:
        """The first step that has not finished, or None. The run's `snapshot` tells whether it has `extract` at all."""
        files = storage.names(self.folder)
        has_clips = snapshot is not None and snapshot.has_clips
        for name in STEPS:
            is_skipped = name == "extract" and not has_clips
            if not is_skipped and f"{name}.json" not in files:
                return name
        return None

    def _record_failure(self, name: Step, error: Exception) -> None:
        text = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
        message = text.encode(errors="backslashreplace").decode()
        failure = StepFailure(message=message, refused=isinstance(error, InputError), workdir=self.workdir)
        with suppress(Failure, OSError):  # the work folder itself may be what failed
            storage.write_bytes(self._uri(f"{name}-failure"), failure.encode())

    def _uri(self, name: str) -> str:
        return storage.join(self.folder, f"{name}.json")
