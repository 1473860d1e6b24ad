"""What a training takes over from the champion: its category ids always, and its weights in a warm start."""

from functools import cache

from filmgate.base.console import warn
from filmgate.config.model import Architecture
from filmgate.data.field_types import FIELD_TYPES
from filmgate.data.fields import Fields, meanings
from filmgate.registry.stored_model import ModelCard, StoredModel
from filmgate.runs.manifests import Dataset, Snapshot
from filmgate.tasks import classes_of, tasks_of


def starts_warm(snapshot: Snapshot, dataset: Dataset, architecture: Architecture, champion: StoredModel) -> bool:
    """Whether the training starts from the champion's weights."""
    if not snapshot.config.train.warm_start:
        return False
    if obstacle := _obstacle(champion.card, snapshot, dataset, architecture):
        warn(f"starting cold, and not from the champion: {obstacle}")
    return not obstacle


def _obstacle(champion: ModelCard, snapshot: Snapshot, dataset: Dataset, architecture: Architecture) -> str | None:
    if champion.layout != dataset.layout:
        return f"it reads {champion.layout}"
    ours = architecture.shapes()
    for name, theirs in champion.architecture.shapes().items():
        if theirs != ours[name]:
            return f"its model.{name} is {theirs}, against {ours[name]}"
    fields = model_fields(snapshot, dataset, champion, warm=False)
    if meanings(fields.inputs) != meanings(champion.fields.inputs):
        return "its inputs differ"
    outputs = meanings(fields.outputs)
    if any(outputs.get(name, theirs) != theirs for name, theirs in meanings(champion.fields.outputs).items()):
        return "one of its outputs has another type or key"
    found = (task.warm_start_obstacle(snapshot.vocabulary, champion) for task in tasks_of(fields))
    return next(filter(None, found), None)


def model_fields(snapshot: Snapshot, dataset: Dataset, champion: ModelCard | None, warm: bool) -> Fields:
    """The new model's fields. An output's categories keep the champion's ids, and new ones follow.

    A warm start does the same for the inputs, and keeps the means and spreads that the weights were fitted to.
    """
    config, summaries = snapshot.config, dict(dataset.summaries)
    if champion is None:
        return Fields(inputs=config.inputs, outputs=config.outputs, summaries=summaries)
    shared = meanings(config.declared).items() & meanings(champion.fields.outputs | champion.fields.inputs).items()
    classes, train = classes_of(champion), cache(lambda: snapshot.reader(dataset).videos("train"))
    for name in (name for name, _ in shared if warm or name in config.outputs):
        ours, theirs = summaries[name], champion.fields.summaries[name]
        if not (known := classes.get(name, theirs.categories)):
            summaries[name] = theirs if warm else ours
            continue
        counts, taken = FIELD_TYPES[config.declared[name].type].category_counts(train().fields[name]), set(known)
        new = tuple(each for each in ours.categories if each not in taken)
        changes = {"categories": known + new, "untrained": tuple(each for each in known if not counts[each])}
        summaries[name] = ours.model_copy(
            update=changes | {"appended": theirs.appended + len(new) if name in config.inputs else 0}
        )
    return Fields(inputs=config.inputs, outputs=config.outputs, summaries=summaries)
