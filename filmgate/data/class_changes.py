"""Applies the renames, merges and drops of `data.classes` to lists of classes."""

from collections.abc import Sequence

from filmgate.config.data import ClassChanges
from filmgate.data.vocabulary import Entity, Vocabulary

DROPPED = -1


def changed_names(names: Sequence[str], changes: ClassChanges) -> tuple[list[str], list[int]]:
    """The names after the changes, and the new id of each old one, or `DROPPED`.

    A merged class takes the place of the first that became it, so the classes of an earlier list still come first.
    """
    new_names: list[str] = []
    id_of: dict[str, int] = {}
    new_ids = []
    merged = set(changes.rename.values())
    for name in names:
        new_name = changes.apply(name)
        if new_name is None:
            new_ids.append(DROPPED)
        elif new_name in merged and new_name in id_of:
            new_ids.append(id_of[new_name])
        else:
            id_of[new_name] = len(new_names)
            new_ids.append(len(new_names))
            new_names.append(new_name)
    return new_names, new_ids


def changed_vocabulary(vocabulary: Vocabulary, changes: ClassChanges) -> tuple[Vocabulary, list[int]]:
    """The vocabulary after the changes, and the new id of each old class. With nothing changed, that list is empty.

    A class with no name goes by its id. Since ids may move, each then has its old one as its name.
    """
    names = [entity.name or str(label) for label, entity in enumerate(vocabulary.classes)]
    new_names, new_ids = changed_names(names, changes)
    if new_names == names:
        return vocabulary, []
    classes: dict[int, Entity] = {}
    for entity, new_id in zip(vocabulary.classes, new_ids, strict=True):
        if new_id != DROPPED:
            classes.setdefault(new_id, entity.model_copy(update={"name": new_names[new_id]}))
    return Vocabulary(classes=tuple(classes.values())), new_ids
