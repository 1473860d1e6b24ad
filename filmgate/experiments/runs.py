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
class FinishedTraining:
    """One training in a work folder: what it was asked to do, what came of it, and when it ended."""

    workdir: str
    job: Job
    training: Training
    finished: datetime

    @classmethod
    def read(cls, workdir: str, name: str) -> Self:
        """The training whose folder has this name."""
        folder = storage.join(workdir, "training", name)
        manifest = storage.join(folder, MANIFEST)
        job = Job.read(storage.join(folder, JOB))
        training = Training.read(manifest)
        written = next(file.modified for file in storage.walk(folder) if file.uri == manifest)
        return cls(workdir, job, training, datetime.fromtimestamp(written, UTC))

    @property
    def name(self) -> str:
        """The training's fingerprint, which names its folder."""
        return self.training.fingerprint

    @property
    def metrics(self) -> dict[str, float]:
        """The validate split's metrics at the epochs that were kept, by name."""
        figures: dict[str, float] = {}
        for phase in (self.training.main, self.training.fine_tuning):
            if phase:
                figures |= phase.history[phase.best_epoch - 1].validation
        return {name: value for name, value in figures.items() if not name.endswith(("loss", DENSITY))}

    @property
    def settings(self) -> dict[str, Any]:
        """By dotted key: what its config said, and how much data it had."""
        job = self.job
        stated = job.settings or {"model": job.architecture.stated(), "train": job.config.stated()}
        videos = {split: job.dataset.videos[split] for split in ("train", "validate")}
        return flattened(stated | {"videos": videos})

    def scores(self) -> ValidationScores:
        """Its scores on the validate split.

        `filmgate train` and `tune` store these. For a training that `filmgate run` made, its model is scored now.
        """
        uri = storage.join(self.workdir, "training", self.name, SCORES)
        with suppress(Damaged, FileNotFoundError):
            return ValidationScores.read(uri)
        scores = score_validate_split(self.workdir, self.job, self.training)
        storage.write_bytes(uri, scores.encode())
        return scores


def _finished_names(workdir: str, prefix: str = "") -> list[str]:
    """The names of the finished trainings that begin with `prefix`."""
    folder = storage.join(workdir, "training")
    names = (name for name in storage.names(folder) if is_fingerprint(name) and name.startswith(prefix))
    return [name for name in names if storage.exists(storage.join(folder, name, MANIFEST))]


def list_runs(workdir: str) -> list[FinishedTraining]:
    """The work folder's finished trainings, oldest first. A damaged one is left out, with a warning."""
    runs = []
    for name in _finished_names(workdir):
        try:
            runs.append(FinishedTraining.read(workdir, name))
        except (Damaged, FileNotFoundError):
            warn(f"the training {name} is damaged, and is left out")
    return sorted(runs, key=lambda run: run.finished)


def find_run(workdir: str, prefix: str) -> FinishedTraining:
    """The one training whose name begins with `prefix`. Raises `InputError` if there are none, or several."""
    names = _finished_names(workdir, prefix)
    if len(names) != 1:
        raise InputError(f"{workdir} has {len(names) or 'no'} trainings whose name starts with {prefix!r}")
    return FinishedTraining.read(workdir, names[0])


def differing_settings(runs: Sequence[FinishedTraining]) -> list[dict[str, Any]]:
    """For each run, its value of every setting in which any two differ; None where it left that unset."""
    all_settings = [run.settings for run in runs]
    keys = sorted({key for settings in all_settings for key in settings})
    differing = []
    for key in keys:
        values = [settings.get(key) for settings in all_settings]
        if any(value != values[0] for value in values):
            differing.append(key)
    return [{key: settings.get(key) for key in differing} for settings in all_settings]
