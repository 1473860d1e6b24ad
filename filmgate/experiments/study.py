"""A search's Optuna study: where it is backend, and how it outlasts a process."""

import json
import os
import socket
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import BaseJournalBackend, JournalFileBackend
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from filmgate import storage
from filmgate.base.errors import InputError

STUDIES = "studies"


class BucketJournal(BaseJournalBackend):
    """Optuna's journal in a bucket, which cannot append to a file.

    So each entry is a numbered file of its own, and a create-only write decides their order.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._known = 0  # how many entries are known to exist

    def read_logs(self, log_number_from: int) -> Iterator[dict[str, Any]]:
        for number in count(log_number_from):
            self._known = max(self._known, number)
            try:
                yield json.loads(storage.read_bytes(self._uri(number)))
            except FileNotFoundError:
                return

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        for entry in logs:
            while not storage.create(self._uri(self._known), json.dumps(entry).encode()):
                self._known += 1
            self._known += 1

    def _uri(self, number: int) -> str:
        return storage.join(self._folder, f"{number}.json")


def open_study(name: str, workdir: str, database: str | None) -> optuna.Study:
    """Opens or makes a study that maximises: in the `database` at that URL, or else in the work folder.

    The unfinished trials of processes that have ended are queued again.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    backend = _database(database) if database else JournalStorage(_journal(storage.join(workdir, STUDIES, name)))
    study = optuna.create_study(storage=backend, study_name=name, direction="maximize", load_if_exists=True)
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        if _is_abandoned(trial):
            put_back(study, trial)
    return study


def _journal(location: str) -> BaseJournalBackend:
    if not storage.is_local(location):
        return BucketJournal(location)
    Path(location).parent.mkdir(parents=True, exist_ok=True)
    return JournalFileBackend(f"{location}.log")


def _database(url: str) -> BaseStorage:
    try:
        return RDBStorage(url)
    except (SQLAlchemyError, ImportError, ValueError) as error:
        # The URL may hold a password.
        kind = type(error).__name__
        raise InputError(
            f"--storage: cannot open the database ({kind}). Is it a URL whose driver is installed?"
        ) from None


def claim(trial: optuna.Trial) -> None:
    """Records that this process is running the trial."""
    trial.set_user_attr("owner", [socket.gethostname(), os.getpid()])


def put_back(study: optuna.Study, trial: FrozenTrial) -> None:
    """Queues an unfinished trial's settings again. Its training then resumes from its checkpoint."""
    try:
        study.tell(trial.number, state=TrialState.FAIL)
    except (UpdateFinishedTrialError, ValueError):
        return  # another process has done it
    first_number = trial.user_attrs.get("first_number", trial.number)
    study.enqueue_trial(trial.params, {"first_number": first_number})


def _is_abandoned(trial: FrozenTrial) -> bool:
    """Whether a running trial's process has ended.

    That can be known only on this machine. Another's unfinished trial stays as it is, and counts for nothing.
    """
    host, process = trial.user_attrs.get("owner", ("", 0))
    if host != socket.gethostname():
        return False
    try:
        os.kill(process, 0)
    except OSError:
        return True
    return process == os.getpid()
