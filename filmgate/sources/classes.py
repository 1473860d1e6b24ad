"""The classes that tables and folders name, and their ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pyarrow as pa
from rapidfuzz import process

from filmgate.base.errors import InputError
from filmgate.base.names import class_key
from filmgate.config.data import ClassChanges
from filmgate.config.outputs import LABELS
from filmgate.data.annotations import Label
from filmgate.data.listing import Listing
from filmgate.data.problems import name_some
from filmgate.data.vocabulary import Entity, Vocabulary
from filmgate.sources.shards import Shard


def label_counts(shards: Iterable[Shard]) -> Counter[Label]:
    """How often each name or number labels a listed video. The labels inside records are not among them."""
    counts: Counter[Label] = Counter()
    for shard in shards:
        if shard.listing:
            counts.update(shard.listing.label_counts())
    return counts


def has_names(labels: Iterable[Label]) -> bool:
    """Whether any of the labels is a name, and not a number."""
    return any(isinstance(label, str) for label in labels)


def classes_by_name(counts: Counter[Label], earlier: Vocabulary | None) -> Vocabulary:
    """A class for each of the counted labels, numbers included.

    The `earlier` classes keep their ids, and new names follow in alphabetical order, each in its commonest spelling.
    """
    names: Counter[str] = Counter()
    for label, count in counts.items():
        names[str(label)] += count
    spellings: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (-names[name], not name.isascii(), name)):
        spellings.setdefault(class_key(name), name)

    kept = earlier.classes if earlier and earlier.is_named else ()
    kept_keys = {class_key(entity.name) for entity in kept}
    new = sorted((name for key, name in spellings.items() if key not in kept_keys), key=str.casefold)
    return Vocabulary(classes=(*kept, *(Entity(name=name) for name in new)))


def with_numbers_named(shards: Sequence[Shard]) -> Sequence[Shard]:
    """The shards with names for their class numbers, if their sources agree on one for every number."""
    pairs = {pair for shard in shards for pair in shard.class_names.items()}
    names = dict(pairs)
    numbers = {label for label in label_counts(shards) if isinstance(label, int)} if names else set()
    if not numbers or len(names) < len(pairs) or not numbers <= names.keys():
        return shards
    named = []
    for shard in shards:
        if shard.listing:
            rows = shard.listing.annotations
            labels = zip(rows["name"].to_pylist(), rows["class"].to_pylist(), strict=True)
            rows = _with_column(rows, "name", [names.get(number, name) for name, number in labels])
            shard = replace(shard, listing=shard.listing.with_annotations(rows))
        named.append(shard)
    return named


def respelt_names(labels: Iterable[Label], vocabulary: Vocabulary) -> list[str]:
    """A sentence on the names that were taken for a class from which they differ by more than case or spaces."""
    ids = ClassIds(vocabulary)
    pairs = []
    for label in sorted(label for label in labels if isinstance(label, str)):
        for class_id in ids.find(label)[:1]:
            name = vocabulary.classes[class_id].name
            is_respelt = "".join(label.casefold().split()) != "".join(name.casefold().split())
            if is_respelt and class_key(label) == class_key(name):
                pairs.append(f"{label!r} as {name!r}")
    return [f"Read {name_some(pairs)}"] if pairs else []


class ClassIds:
    """Finds a class of a vocabulary by its name or its code."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._names = [entity.name for entity in vocabulary.classes]
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)
        for class_id, entity in enumerate(vocabulary.classes):
            self._exact[entity.name.casefold()].append(class_id)
            for key in {class_key(entity.name), class_key(entity.graph_id)} - {""}:
                self._loose[key].append(class_id)

    def find(self, label: Label) -> list[int]:
        """The ids of the classes that a label could mean."""
        return self._exact.get(str(label).casefold()) or self._loose.get(class_key(label), [])

    def describe_unknown(self, name: str) -> str:
        """The fault of a row with this name, with the nearest class if one is near."""
        nearest = process.extractOne(name[:200], self._names, processor=str.casefold, score_cutoff=80)
        hint = f" (the nearest is {nearest[0]!r})" if nearest else ""
        return f"expected a class of the vocabulary, found {name!r:.80}{hint}"


def with_class_ids(
    shards: Sequence[Shard], vocabulary: Vocabulary, from_data: bool, changes: ClassChanges
) -> list[Shard]:
    """The shards, with an id for each label that is a name. A video with an unknown name becomes a bad row.

    Where a source has any name, or the vocabulary's names are `from_data`, a number may be a name too.
    """
    ids = ClassIds(vocabulary)
    labels: dict[str, set[Label]] = defaultdict(set)
    for shard in shards:
        labels[shard.file.uri].update(label_counts([shard]))
    named = {uri for uri in labels if from_data or has_names(labels[uri])}
    numbers = {label for uri in labels.keys() - named for label in labels[uri]}
    if any(number not in vocabulary.ids for number in numbers) and all(map(ids.find, numbers)):
        named = set(labels)  # they cannot be ids, and are all names

    class_of: dict[str, dict[Label, int | None]] = {uri: {} for uri in named}
    for uri in named:
        for label in labels[uri]:
            # A name that the class list lacks may be one that `data.classes` mends.
            name = label if ids.find(label) else changes.apply(str(label))
            if name is not None:
                class_of[uri][label] = _class_of(name, ids, uri)
    resolved = []
    for shard in shards:
        if shard.listing and shard.file.uri in named:
            shard = replace(shard, listing=_resolved(shard.listing, class_of[shard.file.uri], ids))
        resolved.append(shard)
    return resolved


def _class_of(label: Label, ids: ClassIds, source: str) -> int | None:
    """The class of this name, or else of this id; None if it is neither."""
    candidates = ids.find(label)
    if len(candidates) > 1:
        raise InputError(f"{source}: classes {candidates} are all named {label!r}. Give the id.")
    if candidates:
        return candidates[0]
    return int(label) if re.fullmatch(r"-?[0-9]{1,9}", str(label)) else None


def _resolved(listing: Listing, class_of: dict[Label, int | None], ids: ClassIds) -> Listing:
    rows = listing.annotations.select(["video", "output", "name", "class"]).to_pydict()
    faults = listing.catalogue["fault"].to_pylist()
    classes = []
    for video, output, name, number in zip(*rows.values(), strict=True):
        label = number if name is None else name
        is_wanted = output == LABELS and label in class_of
        classes.append(class_of[label] if is_wanted else None)
        if is_wanted and class_of[label] is None and not faults[video]:
            faults[video] = ids.describe_unknown(str(label))
    annotations = _with_column(listing.annotations, "class", classes)
    if not any(faults):
        return listing.with_annotations(annotations)
    return Listing(_with_column(listing.catalogue, "fault", faults), annotations)


def _with_column(table: pa.Table, name: str, values: Sequence[object]) -> pa.Table:
    field = table.schema.field(name)
    return table.set_column(table.column_names.index(name), field, pa.array(values, field.type))
