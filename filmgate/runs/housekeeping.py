"""Decides what `filmgate clean` removes: only what is cheap to make again, or has been superseded."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.base.fingerprints import is_fingerprint
from filmgate.runs.journal import LOGS, RUNS, Journal
from filmgate.runs.manifests import LISTINGS
from filmgate.runs.usage import Name, Usage
from filmgate.storage.backend import DRAFT, DatedFile
from filmgate.storage.documents import MANIFEST

# Work that names other work goes first, so that a kill never leaves it naming what is gone. Journals go last, since
# the next `clean` needs them to finish.
KINDS = ("evaluations", "models", "training", "datasets", "parts", LISTINGS, "features", "studies", RUNS, LOGS)
# Nothing that is still being written has been quiet for this long.
DAY = 24 * 3600
_REGISTRY_FOLDERS = {"versions", "outcomes"}


@dataclass(frozen=True)
class Item:
    """A folder or a file that stays or goes as a whole."""

    kind: str
    name: str
    uri: str
    files: list[DatedFile]

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(file.size for file in self.files)

    @property
    def modified(self) -> float:
        """When its newest file was written, in seconds since the epoch."""
        return max(file.modified for file in self.files)

    def holds(self, name: str) -> bool:
        """Whether it has a file or a folder of this name, at any depth."""
        return any(name in _path_within(self.uri, file) for file in self.files)


@dataclass(frozen=True)
class Kept:
    """The items of one kind that stay for one reason."""

    kind: str
    reason: str
    items: int
    bytes: int


@dataclass(frozen=True)
class Cleaning:
    """What to remove, in this order, and what stays."""

    removed: list[Item]
    kept: list[Kept]


def plan_cleaning(workdir: str, now: float, seconds: float) -> Cleaning:
    """Sorts a work folder's contents. Work counts as in use for `seconds` after a run last used it.

    It removes nothing itself, and never lists a user's files or a registry.
    """
    if _REGISTRY_FOLDERS & set(storage.names(workdir)):
        raise InputError(f"{workdir} is a registry, which is never cleaned")
    files = {kind: storage.walk(storage.join(workdir, kind)) for kind in KINDS}
    items = [item for kind in KINDS for item in _items(workdir, kind, files[kind])]
    usage = _usage(workdir, items, now, seconds)

    removed = []
    kept: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for item in items:
        reason = _reason_to_keep(item, usage)
        if reason:
            kept[item.kind, reason].append(item)
        else:
            removed.append(item)

    gone = {(item.kind, item.name) for item in removed}
    for kind in KINDS:
        for draft in _drafts(workdir, kind, files[kind]):
            if (kind, draft.name) not in gone and draft.modified <= now - DAY:
                removed.append(draft)

    registries = [_real(registry) for registry in usage.registries]
    removed = [item for item in removed if not any(_overlap(_real(item.uri), each) for each in registries)]
    removed_files = {file.uri for item in removed for file in item.files}
    totals = []
    for (kind, reason), group in kept.items():
        size = sum(file.size for item in group for file in item.files if file.uri not in removed_files)
        totals.append(Kept(kind, reason, len(group), size))
    return Cleaning(removed, totals)


def _usage(workdir: str, items: list[Item], now: float, seconds: float) -> Usage:
    """Reads the journals, oldest first, and follows what they and the recent items name."""
    recent: set[Name] = set()
    for item in items:
        # However small --days is, a run that may be under way keeps its work.
        window = max(seconds, DAY) if _may_be_under_way(workdir, item) else seconds
        if item.modified > now - window:
            recent.add((item.kind, item.name))
    runs = sorted((item for item in items if item.kind == RUNS), key=lambda item: item.modified)
    return Usage.of(workdir, [run.name for run in runs], recent)


def _may_be_under_way(workdir: str, item: Item) -> bool:
    if item.kind == RUNS:
        return not Journal(workdir, item.name).has_ended()
    return item.kind == "training" and not item.holds(MANIFEST)


def _reason_to_keep(item: Item, usage: Usage) -> str | None:
    """Why an item stays, in words for the user; None if it goes."""
    name = (item.kind, item.name)
    if item.kind == "features":
        return "encoded videos are slow to make again"
    if item.kind == "studies":
        return "a search can be resumed"
    if name in usage.in_use:
        return "in recent use"
    if name in usage.last_judged:
        return "the last judged run's"
    if name in usage.superseded:
        return None
    if item.kind in ("training", "models") and item.holds(MANIFEST):
        return "trained, and not yet superseded"
    if item.kind == "training" and item.holds("checkpoints"):
        return "unfinished, and can be resumed"
    return None


def _items(workdir: str, kind: str, files: list[DatedFile]) -> Iterator[Item]:
    folder = storage.join(workdir, kind)
    groups: dict[str, list[DatedFile]] = defaultdict(list)
    for file in files:
        groups[_path_within(folder, file)[0]].append(file)
    for name, group in groups.items():
        item = Item(kind, name, storage.join(folder, name), group)
        if _is_ours(item):
            yield item


def _is_ours(item: Item) -> bool:
    if item.kind == RUNS:
        return item.holds("snapshot.json") or item.holds("snapshot-failure.json")
    if item.kind == LOGS:
        return item.name.startswith("run-") and item.name.endswith(".log")
    if item.kind == "studies":
        return is_fingerprint(item.name.removesuffix(".log"))
    return is_fingerprint(item.name)


def _drafts(workdir: str, kind: str, files: list[DatedFile]) -> Iterator[Item]:
    """What writers have not finished, each under the name of the item that holds it."""
    folder = storage.join(workdir, kind)
    groups: dict[tuple[str, ...], list[DatedFile]] = defaultdict(list)
    for file in files:
        path = _path_within(folder, file)
        for depth, name in enumerate(path, 1):
            if name.startswith(DRAFT):
                groups[path[:depth]].append(file)
                break
    for path, group in groups.items():
        yield Item("drafts", path[0], storage.join(folder, *path), group)


def _path_within(folder: str, file: DatedFile) -> tuple[str, ...]:
    return tuple(file.uri.removeprefix(f"{folder}/").split("/"))


def _real(location: str) -> str:
    return str(Path(location).resolve()) if storage.is_local(location) else location


def _overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")
