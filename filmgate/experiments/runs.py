"""The trainings that a work folder holds, whichever command made them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from filmgate import storage
from filmgate.base.console import warn
from filmgate.base.errors import Damaged, InputError
from filmgate.base.fingerprints import is_fingerprint
from filmgate.components.train.worker import JOB, Job
from filmgate.config.section import flattened
from filmgate.experiments.scores import SCORES, ValidationScores, score_validate_split
from filmgate.runs.manifests import DENSITY, Training
from filmgate.storage.documents import MANIFEST


@dataclass(frozen=True)
class Run:
    workdir: str
    job: Job
    training: Training
    finished: datetime

    @classmethod
    def read(cls, workdir: str, name: str) -> Self:
        folder = storage.join(workdir, "training", name)
        job, training = Job.read(storage.join(folder, JOB)), Training.read(manifest := storage.join(folder, MANIFEST))
        written = next(file.modified for file in storage.walk(folder) if file.uri == manifest)
        return cls(workdir, job, training, datetime.fromtimestamp(written, UTC))

    @property
    def name(self) -> str:
        return self.training.fingerprint

    @property
    def metrics(self) -> dict[str, float]:
        """Those of the epochs that were kept, on the validate split."""
        phases = filter(None, (self.training.main, self.training.fine_tuning))
        found = {name: x for phase in phases for name, x in phase.history[phase.best_epoch - 1].validation.items()}
        return {name: value for name, value in found.items() if not name.endswith(("loss", DENSITY))}

    @property
    def settings(self) -> dict[str, Any]:
        """By dotted key: what its config said, and how much data it had."""
        job = self.job
        said = job.settings or {"model": job.architecture.stated(), "train": job.config.stated()}
        return flattened(said | {"videos": {split: job.dataset.videos[split] for split in ("train", "validate")}})

    def scores(self) -> ValidationScores:
        """`train` and `tune` leave these. For a training that `run` made, its model is scored now."""
        uri = storage.join(self.workdir, "training", self.name, SCORES)
        with suppress(Damaged, FileNotFoundError):
            return ValidationScores.read(uri)
        scores = score_validate_split(self.workdir, self.job, self.training)
        storage.write_bytes(uri, scores.encode())
        return scores


def _finished(workdir: str, start: str = "") -> list[str]:
    folder = storage.join(workdir, "training")
    names = (name for name in storage.names(folder) if is_fingerprint(name) and name.startswith(start))
    return [name for name in names if storage.exists(storage.join(folder, name, MANIFEST))]


def list_runs(workdir: str) -> list[Run]:
    """Oldest first."""
    runs = []
    for name in _finished(workdir):
        try:
            runs.append(Run.read(workdir, name))
        except (Damaged, FileNotFoundError):
            warn(f"the training {name} is damaged, and is left out")
    return sorted(runs, key=lambda run: run.finished)


def find_run(workdir: str, start: str) -> Run:
    """The one whose name starts so."""
    if len(names := _finished(workdir, start)) != 1:
        raise InputError(f"{workdir} has {len(names) or 'no'} trainings whose name starts with {start!r}")
    return Run.read(workdir, names[0])


def differing_settings(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """For each run, its value of every setting in which any two differ; None where it left that unset."""
    each = [run.settings for run in runs]
    keys = sorted({key for settings in each for key in settings})
    keys = [key for key in keys if any(settings.get(key) != each[0].get(key) for settings in each)]
    return [{key: settings.get(key) for key in keys} for settings in each]
