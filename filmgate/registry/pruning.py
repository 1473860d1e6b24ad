"""Bounds a registry's size. The versions and the outcomes are small, and all stay."""

import time
import uuid
from datetime import UTC, datetime, timedelta

from filmgate import storage
from filmgate.base.fingerprints import is_fingerprint
from filmgate.registry.versions import Registry, lineage

REPORTS = 30
"""The reports of so many of the latest runs stay, beside those of the models that stay."""
ORPHAN_SECONDS = 24 * 3600
WITHDRAWN_DAYS = 30
"""For so long after a rollback, the models that it withdrew stay, so that it can be undone."""


def prune(registry: Registry, keep: int, dry_run: bool = False) -> list[str]:
    """Removes models and reports, and returns what went.

    The champion stays, with the `keep` models that rollbacks would go back to, and those withdrawn lately.
    """
    kept, versions = _kept(registry, keep), registry.versions()
    committed = {version.model for version in versions}
    models = [name for name in storage.names(registry.path("models")) if is_fingerprint(name) and name not in kept]
    # A model with no version may be one that a run is about to commit.
    models = [name for name in models if name in committed or _is_old(registry.model(name).folder)]
    notes = [] if dry_run else [registry.path("pruning", f"{uuid.uuid4().hex[:8]}-{name}") for name in models]
    try:
        for note in notes:
            storage.write_bytes(note, b"")
        kept |= _kept(registry, keep)  # `commit` explains the second look
        models, published = [name for name in models if name not in kept], registry.published()
        gone = [registry.serving(x.number) for x in versions if x.model not in kept and x.number in published]
        gone += [registry.model(name).folder for name in models]
        keys = dict.fromkeys(each.key for each in registry.outcomes()[:-REPORTS] if each.model not in kept)
        gone += filter(storage.exists, (uri for key in keys for uri in (registry.report(key), registry.tables(key))))
        if not dry_run:
            for name in models:
                storage.write_bytes(registry.path("pruned", name), b"")
            for uri in gone:
                storage.remove(uri)
    finally:
        for note in notes:
            storage.remove(note)
    return gone


def _kept(registry: Registry, keep: int) -> set[str]:
    # Claims first: a commit makes its version before it drops its claim.
    claims = [name.split("-") for name in storage.names(registry.path("claims"))]
    line, withdrawn = lineage(versions := registry.versions())
    latest = list(dict.fromkeys(version.model for version in reversed(line)))[: keep + 1]
    # Format 1 has no record of a model's weights but the model itself.
    unrecorded = [version.model for version, _ in withdrawn if not version.identity]
    cutoff = datetime.now(UTC) - timedelta(days=WITHDRAWN_DAYS)
    withdrawn_lately = [version.model for version, rollback in withdrawn if rollback.created > cutoff]
    champion = versions[-1].number if versions else 0
    claimed = [model for number, model in claims if int(number) > champion]
    return {*latest, *unrecorded, *withdrawn_lately, *claimed}


def _is_old(folder: str) -> bool:
    return all(entry.modified < time.time() - ORPHAN_SECONDS for entry in storage.walk(folder))
