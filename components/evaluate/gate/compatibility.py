"""Whether a candidate can stand in for the champion, and what it adds. One rule holds for every task."""

from filmgate.config import LABELS
from filmgate.data.fields import meanings
from filmgate.registry.stored_model import ModelCard
from filmgate.tasks import classes_of, tasks_of


def read_video_files(*cards: ModelCard) -> bool:
    """Such models take the same input, whatever their encoders."""
    return all(card.extraction for card in cards)


def difference(candidate: ModelCard, champion: ModelCard) -> str | None:
    """Why the two cannot even be scored side by side; None if they can."""
    if not read_video_files(candidate, champion) and candidate.layout.columns_of(champion.layout) is None:
        return f"the champion reads {champion.layout}, but the data is {candidate.layout}"
    for kind in ("input", "output"):
        ours, theirs = (meanings(getattr(card.fields, f"{kind}s")) for card in (candidate, champion))
        for name, (field_type, key) in theirs.items():
            if ours.get(name) != (field_type, key):
                fate = "has another type or key" if name in ours else "is lost"
                return f"the champion's {field_type} {kind} {name} {fate}"
    found = (task.difference(candidate.vocabulary, champion) for task in tasks_of(candidate.fields))
    return next(filter(None, found), None)


def obstacle(candidate: ModelCard, champion: ModelCard) -> str | None:
    """Why a candidate with no `difference` would still break the champion's callers; None if it would not."""
    if not read_video_files(candidate, champion) and candidate.layout != champion.layout:
        return f"it needs a new input: it reads {candidate.layout}, and the champion {champion.layout}"
    for name in candidate.fields.inputs:
        if name not in champion.fields.inputs:
            return f"it needs the new input {name}"
        if (ours := candidate.fields.summaries[name].stored) != (theirs := champion.fields.summaries[name].stored):
            return f"it needs the input {name} as {ours} in a record, and the champion as {theirs}"
    for our_name, their_name in zip(_columns(candidate), _columns(champion), strict=False):
        if our_name != their_name:
            return f"the output {their_name} has moved, and {our_name} is in its place"
    known, untrained = classes_of(champion), _untrained(champion)
    for name, absent in _untrained(candidate).items():
        if lost := sorted(set(absent) & set(known.get(name, ())) - set(untrained.get(name, ()))):
            return f"the class {lost[0]!r} of {name} is lost, since no training video has it"
    return None


def additions(candidate: ModelCard, champion: ModelCard) -> dict[str, range | None]:
    """For each output that has grown, its new class ids; or None if the whole output is new."""
    added: dict[str, range | None] = {
        name: None for name in candidate.fields.outputs if name not in champion.fields.outputs
    }
    ours = classes_of(candidate)
    grown = {name: range(len(theirs), len(ours[name])) for name, theirs in classes_of(champion).items()}
    return added | {name: ids for name, ids in grown.items() if ids}


def is_trained(candidate: ModelCard, name: str, ids: range | None) -> bool:
    """Whether an addition has anything that a training video showed the candidate."""
    return ids is None or not set(classes_of(candidate)[name][ids.start :]) <= set(_untrained(candidate).get(name, ()))


def _columns(card: ModelCard) -> list[str]:
    """The outputs in the order of a predictions file."""
    return sorted(card.fields.outputs, key=lambda name: name != LABELS)


def _untrained(card: ModelCard) -> dict[str, tuple[str, ...]]:
    return {name: absent for task in tasks_of(card.fields) for name, absent in task.untrained(card).items()}
