"""The journal of a run: each step's manifest, or why it failed.

KFP passes on neither a failure's reason nor its exit status, and retries every failure alike. Through the
journal a retry learns that the data was refused, the last step learns how the run ended, and `clean` learns
which work was used.
"""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar, get_args

from filmgate import storage
from filmgate.runtime.errors import Failure, InputError, system_faults
from filmgate.runtime.step import reporting
from filmgate.runtime.versioned import Document

D = TypeVar("D", bound=Document)
Step = Literal["snapshot", "extract", "preprocess", "train", "evaluate", "push"]

RUNS = "runs"
TRIAL = "trial-"
"""Starts the name of a journal of `train` or `tune`, which ends before the gate."""
LOGS = "logs"
STEPS: tuple[Step, ...] = get_args(Step)


class StepFailure(Document):
    message: str
    refused: bool


class Journal:
    def __init__(self, workdir: str, run: str) -> None:
        self.run = run
        self.folder = storage.join(storage.resolve(workdir), RUNS, run)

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
            if (earlier := self.failure(name)) and earlier.refused:
                raise InputError(earlier.message)
            try:
                with system_faults():
                    yield publish
            except Exception as error:
                self._note(name, error)
                raise

    def keep(self, name: Step, manifest: Document) -> None:
        storage.write_bytes(self._uri(name), manifest.encode())

    def manifest(self, name: Step, kind: type[D]) -> D | None:
        return kind.find(self._uri(name))

    def failure(self, name: Step) -> StepFailure | None:
        return StepFailure.find(self._uri(f"{name}-failure"))

    def first_unfinished(self, skipped: Container[Step] = ()) -> Step | None:
        kept = storage.names(self.folder)
        return next((name for name in STEPS if name not in skipped and f"{name}.json" not in kept), None)

    def _note(self, name: Step, error: Exception) -> None:
        text = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
        failure = StepFailure(
            message=text.encode(errors="backslashreplace").decode(), refused=isinstance(error, InputError)
        )
        with suppress(Failure, OSError):  # the work folder itself may be what failed
            storage.write_bytes(self._uri(f"{name}-failure"), failure.encode())

    def _uri(self, name: str) -> str:
        return storage.join(self.folder, f"{name}.json")
