"""A champion as it would be after the renames, merges and drops of `data.classes`, so that it can be compared."""

from collections.abc import Mapping, Sequence

import numpy as np

from filmgate.config import LABELS
from filmgate.config.data import ClassChanges
from filmgate.config.outputs import EventConfig
from filmgate.config.outputs.events import displacement_of
from filmgate.data import Fields, VideoBatch
from filmgate.data.class_changes import DROPPED, changed_names, changed_vocabulary
from filmgate.registry import ModelCard
from filmgate.tasks import classes_of
from filmgate.tasks.judging import Scorer

NewIds = Mapping[str, Sequence[int]]
"""For each output whose classes change, the new id of each of them, or `DROPPED`."""


def changed_card(card: ModelCard, changes: ClassChanges) -> tuple[ModelCard, NewIds]:
    """The card with its classes changed, and how their ids move. That is empty if the changes touch none of them."""
    moves = {}
    vocabulary, new_ids = changed_vocabulary(card.vocabulary, changes)
    if new_ids and LABELS in card.fields.outputs:
        moves[LABELS] = new_ids
        counts = _merged(np.array(card.class_counts), new_ids).tolist()
        card = card.model_copy(update={"vocabulary": vocabulary, "class_counts": counts})

    outputs = dict(card.fields.outputs)
    summaries = dict(card.fields.summaries)
    for name, classes in classes_of(card).items():
        names, new_ids = changed_names(classes, changes)
        if name == LABELS or names == list(classes):
            continue
        moves[name] = new_ids
        trained = {changes.apply(old) for old in classes if old not in summaries[name].untrained}
        untrained = tuple(new for new in names if new not in trained)
        summaries[name] = summaries[name].model_copy(update={"categories": tuple(names), "untrained": untrained})
        output = outputs[name]
        if isinstance(output, EventConfig) and output.classes:
            outputs[name] = output.model_copy(update={"classes": tuple(names)})
    fields = card.fields.model_copy(update={"outputs": outputs, "summaries": summaries})
    return card.model_copy(update={"fields": fields}), moves


class ChangedScorer(Scorer):
    """Gives a champion's predictions for the changed classes. A merged class gets the sum of its parts, up to 1."""

    def __init__(self, champion: Scorer, fields: Fields, moves: NewIds) -> None:
        """`fields` and `moves` are from `changed_card`."""
        self._champion = champion
        self._fields = fields
        self._moves = moves

    @property
    def fields(self) -> Fields:
        return self._fields

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        return self._changed(self._champion.outputs(clips))

    def call(self, signature: str, clips: VideoBatch, **own: np.ndarray) -> dict[str, np.ndarray]:
        return self._changed(self._champion.call(signature, clips, **own))

    def _changed(self, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        changed = dict(outputs)
        for name, new_ids in self._moves.items():
            key = "scores" if name == LABELS else name
            if key not in outputs:
                continue
            changed[key] = np.minimum(_merged(outputs[key], new_ids), 1)
            if displacement_of(name) in outputs:
                # Each part of a merged class pulls towards its own event, as strongly as it is sure of one.
                pulls = _merged(outputs[key] * outputs[displacement_of(name)], new_ids)
                changed[displacement_of(name)] = pulls / np.maximum(_merged(outputs[key], new_ids), 1e-9)
        return changed


def _merged(values: np.ndarray, new_ids: Sequence[int]) -> np.ndarray:
    """[..., new classes]: the sums of `values` [..., old classes] that have the same new id."""
    ids = np.array(new_ids)
    kept = np.flatnonzero(ids != DROPPED)
    order = kept[np.argsort(ids[kept], kind="stable")]
    starts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    return np.add.reduceat(values[..., order], starts, axis=-1)
