"""A stage as a process's whole work: how its failure reaches whoever started it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filmgate.console import say
from filmgate.errors import Failure, Refusal, system_faults

FAILURE_FILE = "FILMGATE_FAILURE_FILE"
"""Where the parent wants to find the reason of a failure, since KFP passes on none."""


def report(failure: Failure) -> None:
    if FAILURE_FILE in os.environ:
        Path(os.environ[FAILURE_FILE]).write_text(str(failure), errors="backslashreplace")
    else:
        say(f"Error: {failure}")


@contextmanager
def reporting() -> Iterator[None]:
    """Ends the process with a failure's message and status."""
    try:
        with system_faults():
            yield
    except Failure as failure:
        report(failure)
        raise SystemExit(failure.status) from None


def failure_of(status: int, failure_file: Path) -> Failure | None:
    """What a child that ended with this status reported, if it reported anything."""
    if not failure_file.exists():
        return None
    return (Refusal if status == Refusal.status else Failure)(failure_file.read_text())
