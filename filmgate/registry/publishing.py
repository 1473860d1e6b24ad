"""Commits a version, and keeps the champion and `serving/` whole.

A create-only write of `versions/N.json` is the one commit. Whatever follows from it can be redone by
any later run, so a push that is killed at any moment has either happened or not.
"""

import json
import time
from contextlib import suppress

from filmgate import storage
from filmgate.base.console import warn
from filmgate.base.errors import Damaged, Failure
from filmgate.registry.documents import Version
from filmgate.registry.stored_model import EXPORT, StoredModel
from filmgate.registry.verdict import Verdict
from filmgate.registry.versions import Registry
from filmgate.storage.integrity import mismatches, read_checksums, write_checksums

PRUNE_SECONDS = 3600
"""A prune that began longer ago than this was killed."""
SERVING_CONFIG = "serving.config"


def commit(registry: Registry, version: Version, model: StoredModel, verdict: Verdict | None = None) -> bool:
    """Stores a model and makes it the champion, unless another has taken the version's number."""
    # This announces its model and then looks for a prune, and a prune does the reverse, so one sees the other.
    storage.write_bytes(registry.path("claims", f"{version.number}-{version.model}"), b"")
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
    storage.remove(registry.path("claims", f"{version.number}-{version.model}"))
    repair(registry)
    return committed


def repair(registry: Registry) -> list[str]:
    """Finishes a killed push, and mends the champion and `serving/`. Returns the champion's lasting damage."""
    for number in stale_serving(registry):
        storage.remove(registry.serving(number))
    named = _serving_config(registry)  # first, so that the champion is no older than the version that it names
    if not (champion := registry.champion()):
        return []
    if champion.outcome and ((known := registry.outcome(champion.outcome.key)) is None or known.verdict.is_provisional):
        registry.record(champion.outcome)
    if not (damage := mend(registry, champion)):
        publish(registry, champion)
        if named not in (None, wanted := _config_for(registry, champion)):
            storage.write_bytes(registry.path(SERVING_CONFIG), wanted)
            if registry.numbers()[-1] != champion.number:  # another run has pushed meanwhile
                return repair(registry)
    return damage


def _serving_config(registry: Registry) -> bytes | None:
    """None on a disk, which needs none, since a version is renamed into place."""
    try:
        return None if storage.is_local(registry.location) else storage.read_bytes(registry.path(SERVING_CONFIG))
    except FileNotFoundError:
        return b""


def _config_for(registry: Registry, version: Version) -> bytes:
    """TensorFlow Serving's model config. Left to itself, it loads a version as soon as one of its objects is there."""
    path = json.dumps(registry.path("serving"), ensure_ascii=False)
    policy = f"model_version_policy {{ specific {{ versions: {version.number} }} }}"
    model = f'name: "filmgate" base_path: {path} model_platform: "tensorflow" {policy}'
    return f"model_config_list {{ config {{ {model} }} }}\n".encode()


def stale_serving(registry: Registry) -> list[int]:
    """The folders of `serving/` whose version has been deleted."""
    published = registry.published()  # first, since a folder is made after its version
    stale = set(published) - set(registry.numbers())
    return sorted(stale) if stale and storage.exists(registry.path("models")) else []


def serving_damage(registry: Registry, version: Version) -> list[str]:
    """The files in which `serving/N` differs from its whole model's export."""
    model, serving = registry.model(version.model), registry.serving(version.number)
    listed = read_checksums(model.folder) or storage.checksums(model.folder)
    expected = {name.removeprefix(f"{EXPORT}/"): x for name, x in listed.items() if name.startswith(f"{EXPORT}/")}
    return mismatches(expected, storage.checksums(serving) if storage.exists(serving) else {})


def publish(registry: Registry, version: Version) -> None:
    """Makes `serving/N` a copy of a whole model's export."""
    model, serving = registry.model(version.model), registry.serving(version.number)
    damage, listed = serving_damage(registry, version), read_checksums(model.folder) is not None
    if damage and not listed and all(storage.exists(storage.join(serving, name)) for name in damage):
        warn(f"{serving} differs from {model.path(EXPORT)}, which has no checksums to tell which is damaged")
    elif damage:
        _replace_serving(serving, model.path(EXPORT))
    elif not listed:
        write_checksums(model.folder, without="verdict.json")  # two copies agree


def mend(registry: Registry, version: Version) -> list[str]:
    """Restores a version's damaged files from `serving/` or from the work folder. Returns those still damaged."""
    model = registry.model(version.model)
    if not (damage := model.damage()):
        return []
    expected, found = read_checksums(model.folder) or {}, damage
    for name in (name for name in damage if name.startswith(f"{EXPORT}/")):
        copy = storage.stat(storage.join(registry.serving(version.number), name.removeprefix(f"{EXPORT}/")))
        if copy and expected.get(name) in (None, storage.checksum(copy)):
            storage.copy(copy.uri, model.path(name))
    if damage := model.damage():
        candidates = (StoredModel(each.candidate) for each in registry.outcomes() if each.model == version.model)
        if whole := next((each for each in candidates if not each.damage()), None):
            _replace(model.folder, whole.folder)
            damage = model.damage()
    if not damage:
        warn(f"restored {', '.join(found)} of {model.folder}")
    return damage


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
    """A sentence on each thing that is not as it was written. It changes nothing."""
    problems = [
        f"{registry.serving(number)} has no version, so it must not be served" for number in stale_serving(registry)
    ]
    numbers, published = registry.numbers(), registry.published()
    for number in numbers:
        try:
            version = registry.version(number)
        except Damaged as error:
            problems.append(str(error).partition("\n")[0])
            continue
        model, is_champion = registry.model(version.model), number == numbers[-1]
        if not (damage := model.damage()):
            if (is_champion or number in published) and (damage := serving_damage(registry, version)):
                problems.append(f"{registry.serving(number)} is damaged: {', '.join(damage)} is missing or has changed")
        elif is_champion or model.exists or not storage.exists(registry.path("pruned", version.model)):
            problems.append(f"{model.describe(damage)} (version {number})")
    return problems


def repair_all(registry: Registry) -> None:
    """`repair`, for the earlier versions too."""
    repair(registry)
    for version in registry.versions()[:-1]:
        kept = registry.model(version.model).exists or not storage.exists(registry.path("pruned", version.model))
        if kept and not mend(registry, version) and version.number in registry.published():
            publish(registry, version)
