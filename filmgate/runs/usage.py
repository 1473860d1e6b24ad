"""Which work in a work folder its runs still rely on, as their journals tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from filmgate import storage
from filmgate.runs.journal import RUNS, Journal
from filmgate.runs.manifests import LISTINGS, Dataset, Evaluation, Snapshot, Training
from filmgate.storage.documents import MANIFEST

Name = tuple[str, str]
"""A folder of the work folder and an entry in it, such as `("parts", FINGERPRINT)`."""


class _Fingerprinted(BaseModel):
    fingerprint: str


class _JobInputs(BaseModel):
    """What a training's `job.json` says that it was made from."""

    dataset: _Fingerprinted | None = None
    teaching: _Fingerprinted | None = None


@dataclass(frozen=True)
class Usage:
    """What the journals say of a work folder's contents."""

    in_use: set[Name]
    """What is recent, and all that it was made from."""
    last_judged: set[Name]
    """For each registry, the journal and the weights of the last run that reached the gate's verdict."""
    superseded: set[Name]
    """The weights of the runs that were judged before that one."""
    registries: set[str]

    @classmethod
    def of(cls, workdir: str, runs: Sequence[str], recent: set[Name]) -> Self:
        """Reads a work folder's journals. `runs` names them all, oldest first. `recent` was written lately."""
        snapshots = {}
        for run in runs:
            snapshot = Journal(workdir, run).snapshot()
            if snapshot:
                snapshots[run] = snapshot

        # A run that finds nothing changed relies on the work of the run before it with the same key, however old.
        recent_keys = {snapshot.key for run, snapshot in snapshots.items() if (RUNS, run) in recent}
        in_use = set(recent)
        superseded: set[Name] = set()
        last_judged: dict[str, set[Name]] = {}
        for run, snapshot in snapshots.items():
            journal = Journal(workdir, run)
            if snapshot.key in recent_keys and not snapshot.unchanged:
                in_use |= {(RUNS, run), *_data_of(journal, snapshot), *_weights_of(workdir, journal)}
            if journal.has("push"):
                superseded |= last_judged.get(snapshot.registry, set())
                last_judged[snapshot.registry] = {(RUNS, run), *_weights_of(workdir, journal)}

        in_use |= _inputs_of(workdir, in_use)
        registries = {snapshot.registry for snapshot in snapshots.values()}
        return cls(in_use, set().union(*last_judged.values()), superseded, registries)


def _data_of(journal: Journal, snapshot: Snapshot) -> set[Name]:
    # From the sources, since a run in progress has no dataset yet.
    extracted = journal.manifest("extract", Snapshot) or snapshot
    names = {("parts", part) for part in extracted.part_names}
    names |= {(LISTINGS, name) for shard in extracted.sources for name in (shard.listing, shard.values)}
    names.add((LISTINGS, snapshot.answers))
    dataset = journal.manifest("preprocess", Dataset)
    if dataset:
        names.add(("datasets", dataset.fingerprint))
    return names


def _weights_of(workdir: str, journal: Journal) -> set[Name]:
    """A run's training, that of its teacher, its candidate and its evaluation."""
    names = set()
    training = journal.manifest("train", Training)
    if training:
        names.add(("training", training.fingerprint))
        teacher = _job_of(workdir, training.fingerprint).teaching
        if teacher:
            names.add(("training", teacher.fingerprint))
    evaluation = journal.manifest("evaluate", Evaluation)
    if evaluation:
        names.add(("evaluations", evaluation.fingerprint))
        names.add(("models", evaluation.model))
    return names


def _inputs_of(workdir: str, names: set[Name]) -> set[Name]:
    """The datasets and the parts that some work reads. A training may go on for longer than its journal is recent."""
    datasets = {name for kind, name in names if kind == "datasets"}
    for kind, name in names:
        dataset = _job_of(workdir, name).dataset if kind == "training" else None
        if dataset:
            datasets.add(dataset.fingerprint)
    inputs = {("datasets", name) for name in datasets}
    for name in datasets:
        manifest = Dataset.find(storage.join(workdir, "datasets", name, MANIFEST))
        if manifest:
            inputs |= {("parts", part) for part in manifest.parts}
    return inputs


def _job_of(workdir: str, training: str) -> _JobInputs:
    uri = storage.join(workdir, "training", training, "job.json")
    try:
        return _JobInputs.model_validate_json(storage.read_bytes(uri))
    except (FileNotFoundError, ValueError):
        return _JobInputs()
