"""Erases the models that have seen a forgotten video. The champion stays until another has replaced it."""

import time
from collections.abc import Collection
from posixpath import basename

from filmgate import storage
from filmgate.base.fingerprints import is_fingerprint
from filmgate.registry.documents import Erasure
from filmgate.registry.forgotten import forgotten_hashes
from filmgate.registry.versions import Registry, has_seen

CLAIM_SECONDS = 3600
"""A commit that began longer ago than this was killed."""


def models_that_saw(registry: Registry, hashes: Collection[int]) -> list[str]:
    """The fingerprints of the stored models that have seen any of the hashes, the champion's among them."""
    names = filter(is_fingerprint, storage.names(registry.path("models")))
    return [name for name in names if has_seen(registry.model(name), hashes)]


def erase_models(registry: Registry, hashes: Collection[int]) -> list[int]:
    """Deletes each model that has seen any of the hashes, and its folders of `serving/`, but not the champion.

    Returns the numbers of the versions that this withdraws. Record the hashes as forgotten first, so that no commit
    of such a model can begin meanwhile. It also finishes an erasure that was killed.
    """
    models = {*models_that_saw(registry, hashes), *registry.erased()}
    if not models:
        return []
    # Claims are read first: a commit makes its version before it drops its claim.
    models -= _being_committed(registry)
    versions = registry.versions()
    if versions:
        models.discard(versions[-1].model)

    stored = set(storage.names(registry.path("models")))
    published = registry.published()
    withdrawn = []
    for name in sorted(models):
        numbers = [version.number for version in versions if version.model == name]
        folders = [registry.serving(number) for number in numbers if number in published]
        if name not in stored and not folders:
            continue
        Erasure().create(registry.path("erased", name))
        for folder in (*folders, registry.model(name).folder):
            storage.remove(folder)
        withdrawn += numbers
    return sorted(withdrawn)


def erasure_notes(registry: Registry) -> list[str]:
    """Sentences on the versions that were erased, and on a champion that is still to be."""
    versions = registry.versions()
    erased = registry.erased()
    notes = [erasure_note(version.number) for version in versions if version.model in erased]
    if versions and has_seen(registry.model(versions[-1].model), forgotten_hashes(registry.location)):
        notes.append("The champion has seen a forgotten video. It is erased as soon as a run has replaced it.")
    return notes


def erasure_note(number: int) -> str:
    """A sentence on why a version's model is gone."""
    return f"The model of version {number} was erased, since it had seen a video that is now forgotten."


def _being_committed(registry: Registry) -> set[str]:
    claims = storage.walk(registry.path("claims"))
    recent = [claim for claim in claims if claim.modified > time.time() - CLAIM_SECONDS]
    return {basename(claim.uri).partition("-")[2] for claim in recent}
