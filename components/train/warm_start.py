"""Whether a training can start from the champion's weights."""

from filmgate.config import Architecture
from filmgate.data import Fields
from filmgate.registry import ModelCard, Registry, StoredModel
from filmgate.runtime import warn
from filmgate.runtime.manifests import Dataset, Snapshot
from filmgate.tasks import tasks_of


def starting_point(snapshot: Snapshot, dataset: Dataset, architecture: Architecture) -> StoredModel | None:
    if not (snapshot.config.train.warm_start and snapshot.champion):
        return None
    registry = Registry(snapshot.registry)
    champion = registry.model(registry.version(snapshot.champion).model)
    if obstacle := _obstacle(champion.card, snapshot, dataset, architecture):
        warn(f"starting cold, and not from the champion: {obstacle}")
        return None
    return champion


def _obstacle(champion: ModelCard, snapshot: Snapshot, dataset: Dataset, architecture: Architecture) -> str | None:
    if champion.layout != dataset.layout:
        return f"it reads {champion.layout}"
    ours = architecture.shapes()
    for name, theirs in champion.architecture.shapes().items():
        if theirs != ours[name]:
            return f"its model.{name} is {theirs}, against {ours[name]}"
    fields = Fields(inputs=snapshot.config.inputs, outputs=snapshot.config.outputs)
    if (
        fields.difference(champion.fields)
        or champion.fields.difference(fields)
        or list(fields.outputs) != list(champion.fields.outputs)
    ):
        return "its inputs or outputs differ"
    found = (task.warm_start_obstacle(snapshot.vocabulary, champion) for task in tasks_of(fields))
    return next(filter(None, found), None)
