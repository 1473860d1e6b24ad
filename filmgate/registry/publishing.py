"""Commits a version, and keeps the champion and `serving/` whole.

A create-only write of `versions/N.json` is the one commit. Whatever follows from it can be redone by
any later run, so a push that is killed at any moment has either happened or not.
"""

import json
import time
from contextlib import suppress

from filmgate import storage
from filmgate.base.console import say, warn
from filmgate.base.errors import Damaged, Failure, InputError
from filmgate.registry.documents import Version
from filmgate.registry.forgetting import erase_models, erasure_note
from filmgate.registry.forgotten import forgotten_hashes
from filmgate.registry.stored_model import EXPORT, StoredModel
from filmgate.registry.verdict import Verdict
from filmgate.registry.versions import Registry
from filmgate.storage.integrity import mismatches, read_checksums, write_checksums

PRUNE_SECONDS = 3600
"""A prune that began longer ago than this was killed."""
SERVING_CONFIG = "serving.config"
_IN_EXPORT = f"{EXPORT}/"


def commit(registry: Registry, version: Version, model: StoredModel, verdict: Verdict | None = None) -> bool:
    """Stores a model and makes it the champion. Returns False if another commit has taken the version's number."""
    # This announces its model and then looks for a prune, and a prune does the reverse, so one sees the other.
    claim = registry.path("claims", f"{version.number}-{version.model}")
    storage.write_bytes(claim, b"")
    if registry.must_forget(version.model, model):
        storage.remove(claim)
        raise InputError(f"Model {version.model} has seen a video that is now forgotten, so it can never be served")
    for prune in storage.walk(registry.path("pruning")):
        if prune.uri.endswith(f"-{version.model}") and prune.modified > time.time() - PRUNE_SECONDS:
            raise Failure(f"Model {version.model} is being pruned from {registry.location}. Try again later.")
    stored = registry.model(version.model)
    if stored.damage():
        model.require_whole()
        _replace(stored.folder, model.folder)
        stored.require_whole()
    if verdict:
        # The latest one: a model that lost a race is judged again, against another champion.
        storage.write_bytes(stored.path("verdict.json"), verdict.encode())
    version = version.model_copy(update={"identity": sorted(stored.identity())})
    committed = version.create(registry.path("versions", f"{version.number}.json"))
    storage.remove(claim)
    repair(registry)
    return committed


def repair(registry: Registry) -> list[str]:
    """Finishes a killed push, and mends the champion and `serving/`. Returns the champion's files that stay damaged.

    Once the champion is in service, it erases any other model that has seen a forgotten video.
    """
    for number in stale_serving(registry):
        storage.remove(registry.serving(number))
    # This is read first, so that the champion is no older than the version that it names.
    stored_config = _read_serving_config(registry)
    champion = registry.champion()
    if champion is None:
        return []
    if champion.outcome:
        recorded = registry.outcome(champion.outcome.key)
        if recorded is None or recorded.verdict.is_provisional:
            registry.record(champion.outcome)

    damage = mend(registry, champion)
    if damage:
        return damage
    publish(registry, champion)
    wanted_config = _config_for(registry, champion)
    if stored_config is not None and stored_config != wanted_config:
        storage.write_bytes(registry.path(SERVING_CONFIG), wanted_config)
        if registry.numbers()[-1] != champion.number:  # another run has pushed meanwhile
            return repair(registry)
    for number in erase_models(registry, forgotten_hashes(registry.location)):
        say(erasure_note(number))
    return []


def _read_serving_config(registry: Registry) -> bytes | None:
    """The file's bytes, empty if it is missing. None on a disk, which needs none: a version is renamed into place."""
    if storage.is_local(registry.location):
        return None
    try:
        return storage.read_bytes(registry.path(SERVING_CONFIG))
    except FileNotFoundError:
        return b""


def _config_for(registry: Registry, version: Version) -> bytes:
    """TensorFlow Serving's model config. Left to itself, it loads a version as soon as one of its objects is there."""
    path = json.dumps(registry.path("serving"), ensure_ascii=False)
    policy = f"model_version_policy {{ specific {{ versions: {version.number} }} }}"
    model = f'name: "filmgate" base_path: {path} model_platform: "tensorflow" {policy}'
    return f"model_config_list {{ config {{ {model} }} }}\n".encode()


def stale_serving(registry: Registry) -> list[int]:
    """The numbers of the folders in `serving/` whose version has been deleted."""
    published = registry.published()  # first, since a folder is made after its version
    stale = set(published) - set(registry.numbers())
    if stale and storage.exists(registry.path("models")):
        return sorted(stale)
    return []


def serving_damage(registry: Registry, version: Version) -> list[str]:
    """The files in which a version's `serving/N` differs from its model's export. The model must be undamaged."""
    model = registry.model(version.model)
    serving = registry.serving(version.number)
    checksums = read_checksums(model.folder) or storage.checksums(model.folder)
    expected = {}
    for name, checksum in checksums.items():
        if name.startswith(_IN_EXPORT):
            expected[name.removeprefix(_IN_EXPORT)] = checksum
    actual = storage.checksums(serving) if storage.exists(serving) else {}
    return mismatches(expected, actual)


def publish(registry: Registry, version: Version) -> None:
    """Makes a version's `serving/N` a copy of its model's export. The model must be undamaged."""
    model = registry.model(version.model)
    serving = registry.serving(version.number)
    damage = serving_damage(registry, version)
    has_checksums = read_checksums(model.folder) is not None
    if not damage:
        if not has_checksums:
            write_checksums(model.folder, without="verdict.json")  # two copies agree
    elif not has_checksums and all(storage.exists(storage.join(serving, name)) for name in damage):
        warn(f"{serving} differs from {model.path(EXPORT)}, which has no checksums to tell which is damaged")
    else:
        _replace_serving(serving, model.path(EXPORT))


def mend(registry: Registry, version: Version) -> list[str]:
    """Restores a version's damaged files from `serving/` or from the work folder. Returns those still damaged."""
    model = registry.model(version.model)
    damage = model.damage()
    if not damage:
        return []
    _restore_from_serving(model, damage, registry.serving(version.number))
    remaining = model.damage()
    if remaining:
        candidate = _undamaged_candidate(registry, version.model)
        if candidate:
            _replace(model.folder, candidate.folder)
            remaining = model.damage()
    if not remaining:
        warn(f"restored {', '.join(damage)} of {model.folder}")
    return remaining


def _restore_from_serving(model: StoredModel, damage: list[str], serving: str) -> None:
    expected = read_checksums(model.folder) or {}
    for name in damage:
        if not name.startswith(_IN_EXPORT):
            continue
        copy = storage.stat(storage.join(serving, name.removeprefix(_IN_EXPORT)))
        if copy and expected.get(name) in (None, storage.checksum(copy)):
            storage.copy(copy.uri, model.path(name))


def _undamaged_candidate(registry: Registry, model: str) -> StoredModel | None:
    """The copy of a model that some run's work folder still holds."""
    for outcome in registry.outcomes():
        candidate = StoredModel(outcome.candidate)
        if outcome.model == model and not candidate.damage():
            return candidate
    return None


def _replace(folder: str, source: str) -> None:
    # A folder that another run is still publishing does not exist yet, and the copy finishes it.
    if storage.exists(folder):
        storage.remove(folder)
    storage.copy(source, folder)


def _replace_serving(serving: str, export: str) -> None:
    """Leaves either the whole version or none of it.

    TensorFlow Serving gives a version up for good after a few failed loads, and a server that starts meanwhile tries
    only the highest. So half a version in a bucket must not wait there for the next run.
    """
    try:
        _replace(serving, export)
    except BaseException:
        with suppress(Failure, OSError):  # the first fault is the one to report
            if not storage.exists(serving):  # which a half-written folder does not
                storage.remove(serving)
        raise


def verify(registry: Registry) -> list[str]:
    """Checks every version, model and folder of `serving/`, and returns a sentence on each problem. It only reads."""
    problems = [
        f"{registry.serving(number)} has no version, so it must not be served" for number in stale_serving(registry)
    ]
    numbers = registry.numbers()
    published = registry.published()
    for number in numbers:
        try:
            version = registry.version(number)
        except Damaged as error:
            problems.append(str(error).partition("\n")[0])
            continue
        model = registry.model(version.model)
        is_champion = number == numbers[-1]
        damage = model.damage()
        if damage:
            if is_champion or not _was_removed(registry, version.model):
                problems.append(f"{model.describe(damage)} (version {number})")
        elif is_champion or number in published:
            damage = serving_damage(registry, version)
            if damage:
                problems.append(f"{registry.serving(number)} is damaged: {', '.join(damage)} is missing or has changed")
    return problems


def repair_all(registry: Registry) -> None:
    """Does `repair`, and also mends the earlier versions whose models have not been pruned or erased."""
    repair(registry)
    for version in registry.versions()[:-1]:
        if _was_removed(registry, version.model):
            continue
        damage = mend(registry, version)
        if not damage and version.number in registry.published():
            publish(registry, version)


def _was_removed(registry: Registry, model: str) -> bool:
    if model in registry.erased():
        return True
    return not registry.model(model).exists and storage.exists(registry.path("pruned", model))
