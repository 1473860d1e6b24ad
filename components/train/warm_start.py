"""Whether a training can start from the champion's weights."""

from filmgate.config.model import Architecture
from filmgate.data.fields import Fields
from filmgate.registry.stored_model import ModelCard, StoredModel
from filmgate.registry.versions import Registry
from filmgate.runtime.console import warn
from filmgate.runtime.manifests import Dataset, Snapshot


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
    for name, task in fields.events.items():
        trained = champion.fields.outputs[name]
        if (task.classes, task.displacement) != (trained.classes, trained.displacement):
            return f"its outputs.{name} has other classes or another displacement setting"
    return snapshot.vocabulary.difference(champion.vocabulary)
