"""The classes that tables and folders name, and their ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rapidfuzz import process

from filmgate.base.errors import InputError
from filmgate.data.timed_labels import Label
from filmgate.data.vocabulary import Entity, Vocabulary
from filmgate.sources.rows import Row, RowGroup
from filmgate.storage.backend import File


def name_key(label: Label) -> str:
    """Names that differ only by letter case or spaces are one class."""
    return "".join(str(label).casefold().split())


def _has_names(groups: Iterable[File]) -> bool:
    return any(isinstance(label, str) for each in groups if isinstance(each, RowGroup) for label in each.labels)


def named_classes(files: Sequence[File], earlier: Vocabulary | None = None) -> Vocabulary | None:
    """The classes that the files name; None if they give numbers alone."""
    return classes_by_name(files, earlier) if _has_names(files) else None


def classes_by_name(files: Sequence[File], earlier: Vocabulary | None) -> Vocabulary:
    """A class for each label of the tables and folders, numbers included.

    The `earlier` classes keep their ids, and new names follow in alphabetical order, each in its commonest spelling.
    """
    counts: Counter[str] = Counter()
    for group in (file for file in files if isinstance(file, RowGroup)):
        counts.update({str(label): count for label, count in group.labels.items()})
    spellings = {name_key(name): name for name in sorted(counts, key=lambda name: (-counts[name], name), reverse=True)}
    kept = earlier.classes if earlier and earlier.is_named else ()
    new = [spellings[key] for key in spellings.keys() - {name_key(each.name) for each in kept}]
    return Vocabulary(classes=(*kept, *(Entity(name=name) for name in sorted(new, key=str.casefold))))


class ClassIds:
    """Finds a class by its name or its code."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._names = [each.name for each in vocabulary.classes]
        self._exact, self._loose = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for index, entity in enumerate(vocabulary.classes):
            self._exact[entity.name.casefold()].append(index)
            for key in {name_key(entity.name), name_key(entity.graph_id)} - {""}:
                self._loose[key].append(index)

    def find(self, label: Label) -> list[int]:
        return self._exact.get(str(label).casefold()) or self._loose.get(name_key(label), [])

    def nearest(self, label: str) -> str:
        found = process.extractOne(label, self._names, processor=str.casefold, score_cutoff=80)
        return f" (the nearest is {found[0]!r})" if found else ""


def with_class_ids(files: Sequence[File], vocabulary: Vocabulary, from_data: bool = False) -> list[File]:
    """Turns label names into ids. Where a table has any name, or the names are `from_data`, a number may be one too."""
    ids, groups = ClassIds(vocabulary), [file for file in files if isinstance(file, RowGroup) and file.labels]
    named = {group.uri for group in groups if from_data or _has_names([group])}
    numbers = {label for group in groups if group.uri not in named for label in group.labels}
    if any(label not in vocabulary.ids for label in numbers) and all(map(ids.find, numbers)):
        named = {group.uri for group in groups}  # they cannot be ids, and are all names
    return [_resolved(file, ids) if isinstance(file, RowGroup) and file.uri in named else file for file in files]


def _resolved(group: RowGroup, ids: ClassIds) -> RowGroup:
    known, faults = dict[Label, Label](), dict[Label, str]()
    for label in group.labels:
        if len(found := ids.find(label)) > 1:
            raise InputError(f"{group.uri}: classes {found} are all named {label!r}. Give the id.")
        known[label] = found[0] if found else int(label) if re.fullmatch(r"-?[0-9]{1,9}", str(label)) else label
        if isinstance(known[label], str):
            faults[label] = f"expected a class of the vocabulary, found {label!r:.80}{ids.nearest(str(label)[:200])}"

    def resolved(row: Row) -> Row:
        fault = row.fault or next(filter(None, map(faults.get, row.labels)), "")
        spans = tuple(span._replace(label=known[span.label]) for span in row.spans)
        return replace(row, labels=tuple(known[label] for label in row.labels), spans=spans, fault=fault)

    return group.with_rows([resolved(row) for row in group.rows()])
