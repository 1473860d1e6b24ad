"""Finds the work that no run has used for a while."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename
from typing import get_args

from filmgate import storage
from filmgate.data.sources.clips import FeatureFolder
from filmgate.runtime.errors import InputError
from filmgate.runtime.journal import LOGS, RUNS, Journal
from filmgate.runtime.manifests import Dataset, Evaluation, Kind, Snapshot, Training
from filmgate.runtime.versioned import MANIFEST, is_fingerprint
from filmgate.storage.backend import DRAFT, Entry

# Whatever names other work comes first, so that a kill never leaves it naming what is gone.
KINDS = (*reversed(get_args(Kind)), RUNS, LOGS)
# Nothing that is still being written has been quiet for this long.
DRAFT_SECONDS = 24 * 3600
_REGISTRY_FOLDERS = {"versions", "outcomes"}


@dataclass(frozen=True)
class Item:
    """A folder or a file that stays or goes as a whole."""

    kind: str
    name: str
    uri: str
    size: int
    modified: float


def unused(workdir: str, now: float, seconds: float) -> list[Item]:
    """The unused work, in the order to remove it. It never lists a user's files or a registry."""
    if _REGISTRY_FOLDERS & set(storage.names(workdir)):
        raise InputError(f"{workdir} is a registry, which is never cleaned")
    files = {kind: storage.walk(storage.join(workdir, kind)) for kind in KINDS}
    items = [item for kind in KINDS for item in _items(workdir, kind, files[kind])]
    recent = {item for item in items if item.modified > now - seconds}
    runs = {item: Journal(workdir, item.name).manifest("snapshot", Snapshot) for item in items if item.kind == RUNS}
    used = {(item.kind, item.name) for item in recent} | set(_used_by_runs(workdir, runs, recent))
    for name in [name for kind, name in used if kind == "datasets"]:
        if dataset := Dataset.find(storage.join(workdir, "datasets", name, MANIFEST)):
            used.update(("parts", part) for part in dataset.parts)

    stale = [item for item in items if (item.kind, item.name) not in used]
    gone = {(item.kind, item.name) for item in stale}
    drafts = [item for kind in KINDS for item in _drafts(workdir, kind, files[kind]) if (kind, item.name) not in gone]
    stale += [item for item in drafts if item.modified <= now - min(seconds, DRAFT_SECONDS)]
    registries = {_real(snapshot.registry) for snapshot in runs.values() if snapshot}
    return [item for item in stale if not any(_overlap(_real(item.uri), registry) for registry in registries)]


def _used_by_runs(workdir: str, runs: dict[Item, Snapshot | None], recent: set[Item]) -> Iterator[tuple[str, str]]:
    """A run that finds nothing changed relies on the work of the run before it with the same key, however old."""
    keys = {snapshot.key for run, snapshot in runs.items() if snapshot and run in recent}
    for run, snapshot in runs.items():
        if snapshot is None or snapshot.key not in keys or snapshot.unchanged:
            continue
        journal = Journal(workdir, run.name)
        yield RUNS, run.name
        # From the sources, since a run in progress has no dataset yet.
        snapshot = journal.manifest("extract", Snapshot) or snapshot
        yield from (("parts", name) for name in snapshot.part_names)
        if snapshot.extraction:
            yield "features", basename(FeatureFolder.within(workdir, snapshot.extraction).folder)
        if dataset := journal.manifest("preprocess", Dataset):
            yield "datasets", dataset.fingerprint
        if training := journal.manifest("train", Training):
            yield "training", training.fingerprint
        if evaluation := journal.manifest("evaluate", Evaluation):
            yield from [("evaluations", evaluation.fingerprint), ("models", evaluation.model)]


def _items(workdir: str, kind: str, files: list[Entry]) -> Iterator[Item]:
    folder = storage.join(workdir, kind)
    groups: dict[str, list[Entry]] = defaultdict(list)
    for file in files:
        groups[_steps(folder, file)[0]].append(file)
    for name, group in groups.items():
        if _is_ours(kind, name, {_steps(folder, file)[-1] for file in group}):
            yield _item(kind, name, storage.join(folder, name), group)


def _is_ours(kind: str, name: str, file_names: set[str]) -> bool:
    if kind == RUNS:
        return bool(file_names & {"snapshot.json", "snapshot-failure.json"})
    return name.startswith("run-") and name.endswith(".log") if kind == LOGS else is_fingerprint(name)


def _drafts(workdir: str, kind: str, files: list[Entry]) -> Iterator[Item]:
    """What killed writers left behind, each under the name of the item that holds it."""
    folder = storage.join(workdir, kind)
    groups: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for file in files:
        steps = _steps(folder, file)
        if (at := next((at for at, step in enumerate(steps) if step.startswith(DRAFT)), None)) is not None:
            groups[steps[: at + 1]].append(file)
    for steps, group in groups.items():
        yield _item("drafts", steps[0], storage.join(folder, *steps), group)


def _item(kind: str, name: str, uri: str, files: Iterable[Entry]) -> Item:
    sizes, times = zip(*((file.size, file.modified) for file in files), strict=True)
    return Item(kind, name, uri, sum(sizes), max(times))


def _steps(folder: str, file: Entry) -> tuple[str, ...]:
    return tuple(file.uri.removeprefix(f"{folder}/").split("/"))


def _real(location: str) -> str:
    return str(Path(location).resolve()) if storage.is_local(location) else location


def _overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")
