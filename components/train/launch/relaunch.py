"""Starts a training's workers again when one is lost. KFP versions differ in which failures they retry."""

import re
from collections.abc import Callable

from filmgate import storage
from filmgate.base.console import warn
from filmgate.base.errors import Failure
from filmgate.storage.documents import MANIFEST


class WorkerLost(Failure):
    """A worker ended for a reason that need not happen again."""


def until_trained(attempt: Callable[[], None], job_uri: str, retries: int) -> None:
    """Calls `attempt`, and calls it again each time that it raises `WorkerLost`.

    `retries` limits the losses since the last new checkpoint, so a long training outlasts many preemptions.
    """
    folder = storage.parent(job_uri)
    seen: set[tuple[str, ...]] = set()
    losses = 0
    while True:
        try:
            return attempt()
        except WorkerLost as lost:
            if storage.exists(storage.join(folder, MANIFEST)):  # it was lost on its way out
                return None
            new_checkpoints = _checkpoints(folder) - seen
            seen |= new_checkpoints
            losses = 1 if new_checkpoints else losses + 1
            if losses > retries:
                raise Failure(f"{lost}\nRun again to resume from the last checkpoint.") from None
            warn(f"{lost}\nThe workers start again from the last checkpoint.")


def _checkpoints(folder: str) -> set[tuple[str, ...]]:
    """The phase's folder and the step of each checkpoint, whichever attempt wrote it."""
    matches = (re.fullmatch(r"(.*)/checkpoints/.*/step-(\d+)\.npz", file.uri) for file in storage.walk(folder))
    return {match.groups() for match in matches if match}
