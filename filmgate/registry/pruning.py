"""Bounds a registry's size. The versions and the outcomes are small, and all stay."""

import time
import uuid
from datetime import UTC, datetime, timedelta

from filmgate import storage
from filmgate.base.fingerprints import is_fingerprint
from filmgate.registry.documents import Version
from filmgate.registry.versions import Registry, better_versions, lineage

REPORTS = 30
"""The reports of so many of the latest runs stay, beside those of the models that stay."""
ORPHAN_SECONDS = 24 * 3600
WITHDRAWN_DAYS = 30
"""For so long after a rollback, the models that it withdrew stay, so that it can be undone."""


def prune(registry: Registry, keep: int, dry_run: bool = False) -> list[str]:
    """Removes old models and reports, and returns their locations. A dry run only lists them.

    The champion stays, with the `keep` models that rollbacks would go back to, those withdrawn lately, and the
    best one, from which the gate measures tolerated losses.
    """
    kept = _models_to_keep(registry, keep)
    versions = registry.versions()
    models = _models_to_remove(registry, versions, kept)
    # A prune announces its models and then looks for commits again. `publishing.commit` does the reverse.
    announcements = []
    if not dry_run:
        announcements = [registry.path("pruning", f"{uuid.uuid4().hex[:8]}-{name}") for name in models]
    try:
        for announcement in announcements:
            storage.write_bytes(announcement, b"")
        kept |= _models_to_keep(registry, keep)
        models = [name for name in models if name not in kept]

        removed = _serving_folders_to_remove(registry, versions, kept)
        removed += [registry.model(name).folder for name in models]
        removed += _reports_to_remove(registry, kept)
        if not dry_run:
            for name in models:
                storage.write_bytes(registry.path("pruned", name), b"")
            for uri in removed:
                storage.remove(uri)
    finally:
        for announcement in announcements:
            storage.remove(announcement)
    return removed


def _models_to_keep(registry: Registry, keep: int) -> set[str]:
    # Claims are read first: a commit makes its version before it drops its claim.
    claims = [name.split("-") for name in storage.names(registry.path("claims"))]
    versions = registry.versions()
    standing, withdrawn = lineage(versions)

    latest_first = list(dict.fromkeys(version.model for version in reversed(standing)))
    kept = set(latest_first[: keep + 1])
    kept.update(version.model for version in better_versions(versions)[:1])
    cutoff = datetime.now(UTC) - timedelta(days=WITHDRAWN_DAYS)
    for version, rollback in withdrawn:
        # Format 1 has no record of a model's weights but the model itself.
        if not version.identity or rollback.created > cutoff:
            kept.add(version.model)
    champion_number = versions[-1].number if versions else 0
    kept.update(model for number, model in claims if int(number) > champion_number)
    return kept


def _models_to_remove(registry: Registry, versions: list[Version], kept: set[str]) -> list[str]:
    committed = {version.model for version in versions}
    models = [name for name in storage.names(registry.path("models")) if is_fingerprint(name) and name not in kept]
    # A model with no version may be one that a run is about to commit.
    return [name for name in models if name in committed or _is_old(registry.model(name).folder)]


def _serving_folders_to_remove(registry: Registry, versions: list[Version], kept: set[str]) -> list[str]:
    published = registry.published()
    numbers = [version.number for version in versions if version.model not in kept]
    return [registry.serving(number) for number in numbers if number in published]


def _reports_to_remove(registry: Registry, kept: set[str]) -> list[str]:
    older_outcomes = registry.outcomes()[:-REPORTS]
    keys = dict.fromkeys(outcome.key for outcome in older_outcomes if outcome.model not in kept)
    uris = []
    for key in keys:
        uris += [registry.report(key), registry.tables(key)]
    return [uri for uri in uris if storage.exists(uri)]


def _is_old(folder: str) -> bool:
    return all(file.modified < time.time() - ORPHAN_SECONDS for file in storage.walk(folder))
