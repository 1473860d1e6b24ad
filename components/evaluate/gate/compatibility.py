"""Whether a candidate can stand in for the champion, and what it adds. One rule holds for every task."""

from collections.abc import Mapping

from filmgate.config import LABELS
from filmgate.data.fields import meanings
from filmgate.registry.stored_model import ModelCard
from filmgate.tasks import classes_of, tasks_of


def read_video_files(*cards: ModelCard) -> bool:
    """Whether all these models take video files. Then they take the same input, whatever their encoders."""
    return all(card.extraction for card in cards)


def difference(candidate: ModelCard, champion: ModelCard) -> str | None:
    """Why the two cannot even be scored side by side; None if they can."""
    if not read_video_files(candidate, champion) and candidate.layout.columns_of(champion.layout) is None:
        return f"the champion reads {champion.layout}, but the data is {candidate.layout}"
    inputs = _changed_field("input", meanings(candidate.fields.inputs), meanings(champion.fields.inputs))
    if inputs:
        return inputs
    outputs = _changed_field("output", meanings(candidate.fields.outputs), meanings(champion.fields.outputs))
    if outputs:
        return outputs
    for task in tasks_of(candidate.fields):
        reason = task.difference(candidate.vocabulary, champion)
        if reason:
            return reason
    return None


def obstacle(candidate: ModelCard, champion: ModelCard) -> str | None:
    """Why a candidate with no `difference` would still break the champion's callers; None if it would not."""
    if not read_video_files(candidate, champion) and candidate.layout != champion.layout:
        return f"it needs a new input: it reads {candidate.layout}, and the champion {champion.layout}"
    for name in candidate.fields.inputs:
        if name not in champion.fields.inputs:
            return f"it needs the new input {name}"
        stored = candidate.fields.summaries[name].stored
        champion_stored = champion.fields.summaries[name].stored
        if stored != champion_stored:
            return f"it needs the input {name} as {stored} in a record, and the champion as {champion_stored}"
    for column, champion_column in zip(_columns(candidate), _columns(champion), strict=False):
        if column != champion_column:
            return f"the output {champion_column} has moved, and {column} is in its place"
    return _lost_class(candidate, champion)


def additions(candidate: ModelCard, champion: ModelCard) -> dict[str, range | None]:
    """For each output that has grown, its new class ids; or None if the whole output is new."""
    added: dict[str, range | None] = {}
    for name in candidate.fields.outputs:
        if name not in champion.fields.outputs:
            added[name] = None
    classes = classes_of(candidate)
    for name, champion_classes in classes_of(champion).items():
        new_ids = range(len(champion_classes), len(classes[name]))
        if new_ids:
            added[name] = new_ids
    return added


def is_trained(candidate: ModelCard, name: str, new_ids: range | None) -> bool:
    """Whether one of the `additions` is a whole output, or has a class that some training video has."""
    if new_ids is None:
        return True
    new_classes = set(classes_of(candidate)[name][new_ids.start :])
    untrained = set(_untrained(candidate).get(name, ()))
    return bool(new_classes - untrained)


def trained_classes(card: ModelCard) -> dict[str, list[str]]:
    """For each output that has classes, those that some training video has."""
    trained = {}
    for name, classes in classes_of(card).items():
        untrained = set(_untrained(card).get(name, ()))
        trained[name] = [class_name for class_name in classes if class_name not in untrained]
    return trained


def _changed_field(
    kind: str, candidate: Mapping[str, tuple[str, str]], champion: Mapping[str, tuple[str, str]]
) -> str | None:
    """Names the first of the champion's inputs or outputs that the candidate lacks, or has with another type or key."""
    for name, (field_type, key) in champion.items():
        if name not in candidate:
            return f"the champion's {field_type} {kind} {name} is lost"
        if candidate[name] != (field_type, key):
            return f"the champion's {field_type} {kind} {name} has another type or key"
    return None


def _lost_class(candidate: ModelCard, champion: ModelCard) -> str | None:
    """Names a class that the champion was trained on, and the candidate was not."""
    champion_classes = classes_of(champion)
    champion_untrained = _untrained(champion)
    for name, untrained in _untrained(candidate).items():
        champion_trained = set(champion_classes.get(name, ())) - set(champion_untrained.get(name, ()))
        lost = champion_trained.intersection(untrained)
        if lost:
            return f"the class {min(lost)!r} of {name} is lost, since no training video has it"
    return None


def _columns(card: ModelCard) -> list[str]:
    """The outputs in the order of a predictions file, where the labels come first."""
    return sorted(card.fields.outputs, key=lambda name: name != LABELS)


def _untrained(card: ModelCard) -> dict[str, tuple[str, ...]]:
    """For each output, the classes that no training video has."""
    untrained: dict[str, tuple[str, ...]] = {}
    for task in tasks_of(card.fields):
        untrained |= task.untrained(card)
    return untrained
