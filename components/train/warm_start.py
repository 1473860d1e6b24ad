"""Whether a training can start from the champion's weights."""

from filmgate.config.model import Architecture
from filmgate.console import warn
from filmgate.manifests import Dataset, Snapshot
from filmgate.registry import Registry
from filmgate.stored_model import ModelCard, StoredModel

# These change how a network is trained, and not what its weights mean.
_TRAINING_ONLY = {"input_dropout", "pooled_dropout", "dropout", "frames", "sampling", "norm_momentum"}


def starting_point(snapshot: Snapshot, dataset: Dataset, design: Architecture) -> StoredModel | None:
    if not (snapshot.config.train.warm_start and snapshot.champion):
        return None
    registry = Registry(snapshot.registry)
    champion = registry.model(registry.version(snapshot.champion).model)
    if obstacle := _obstacle(champion.card, snapshot, dataset, design):
        warn(f"starting cold, and not from the champion: {obstacle}")
        return None
    return champion


def _obstacle(champion: ModelCard, snapshot: Snapshot, dataset: Dataset, design: Architecture) -> str | None:
    if champion.layout != dataset.layout:
        return f"it reads {champion.layout}"
    for name, theirs in champion.architecture:
        if name not in _TRAINING_ONLY and theirs != getattr(design, name):
            return f"its model.{name} is {theirs}, against {getattr(design, name)}"
    return snapshot.vocabulary.difference(champion.vocabulary)
