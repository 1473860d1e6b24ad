"""Finds the outcome of a run that the first release made. It keyed runs by their files' paths and times."""

from typing import Any

from filmgate import storage
from filmgate.config import USUAL_SHARE, Config
from filmgate.data.sources import Vocabulary, without_rows
from filmgate.data.sources.listing import Source
from filmgate.registry import ModelCard, Outcome, Registry, StoredModel
from filmgate.runtime import MANIFEST, fingerprint


def adopt_outcome(
    registry: Registry, key: str, config: Config, sources: list[Source], vocabulary: Vocabulary
) -> Outcome | None:
    """The first release's outcome for the same run, if there is one, which is then filed under today's key too."""
    files = [(without_rows(source.file), source.role) for source in sources]
    old_key = fingerprint("run", files, vocabulary.model_dump(exclude_defaults=True), _released_settings(config))
    if (outcome := registry.outcome(old_key)) is None or outcome.rekeyed:
        return None
    # That key left out the order of the outputs.
    for model in (registry.model(outcome.model), StoredModel(outcome.candidate)):
        if (card := ModelCard.find(model.path(MANIFEST))) and list(card.fields.outputs) != list(config.outputs):
            return None
    outcome.create(registry.path("outcomes", f"{key}.json"))
    storage.write_bytes(
        registry.path("outcomes", f"{old_key}.json"), outcome.model_copy(update={"rekeyed": True}).encode()
    )
    return outcome


def _released_settings(config: Config) -> dict[str, Any]:
    """The config's cache key when the usual share was the default."""
    usual = {name: None for name in ("validate_fraction", "test_fraction") if getattr(config.data, name) == USUAL_SHARE}
    return config.model_copy(update={"data": config.data.model_copy(update=usual)}).cache_key()
