"""Videos that are kept as one array each, gathered into bundles that are packed as a record file is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from filmgate.config.data import RecordFormat
from filmgate.data.layout import NO_FEATURES, Feature, Layout
from filmgate.data.problems import BadRecord
from filmgate.data.sources.arrays import read_array
from filmgate.data.sources.vocabulary import Entity, Vocabulary
from filmgate.data.video import Video
from filmgate.runtime.errors import Refusal
from filmgate.runtime.versioned import fingerprint
from filmgate.storage.backend import File

BUNDLE_BYTES = 256 << 20
BUNDLE_VIDEOS = 1000
FEATURE = "features"


@dataclass(frozen=True)
class Item:
    """One video, before its array is read."""

    number: int
    id: str
    array: File | None
    dataset: str = ""
    """Where it is in an HDF5 file."""
    labels: tuple[int | str, ...] = ()
    fields: dict[str, str] = field(default_factory=dict)
    fault: str = ""
    """Why it cannot be used."""
    group: str = ""


@dataclass(frozen=True)
class Bundle(File):
    """Its `uri` is that of whatever listed the items, and its stamp covers all that is known of them."""

    items: tuple[Item, ...]

    @classmethod
    def of(cls, uri: str, items: Sequence[Item]) -> "Bundle":
        arrays = {item.array for item in items if item.array}
        return cls(uri, max(len(items), sum(array.size for array in arrays)), fingerprint(items), tuple(items))


def plain(file: File) -> File:
    """What names a source's content, without a bundle's items."""
    return File(file.uri, file.size, file.stamp)


def bundles(uri: str, items: Iterable[Item]) -> list[Bundle]:
    """Runs of items, so that appending some changes the last bundle alone."""
    runs: list[list[Item]] = [[]]
    size = 0
    for item in items:
        if len(runs[-1]) == BUNDLE_VIDEOS or size >= BUNDLE_BYTES:
            runs.append([])
            size = 0
        runs[-1].append(item)
        size += item.array.size if item.array and not item.dataset else 0
    return [Bundle.of(uri, run) for run in runs]


def read_bundle(bundle: Bundle, form: RecordFormat) -> Iterator[tuple[int, Video | BadRecord]]:
    for item in bundle.items:
        try:
            yield item.number, _video(item, form)
        except BadRecord as fault:
            fault.video_id = item.id or None
            yield item.number, fault


def _video(item: Item, form: RecordFormat) -> Video:
    if item.fault:
        raise BadRecord("bad row", item.fault)
    layout, frames = NO_FEATURES, np.zeros((1, 0), np.uint8)
    if item.array and form.kind != "fields":
        values = read_array(item.array.uri, item.dataset)
        frames = np.atleast_2d(values)
        feature = Feature(FEATURE, frames.shape[1], frames.dtype == np.uint8)
        layout = Layout("frame" if values.ndim == 2 else "video", (feature,))
    labels = tuple(sorted({label for label in item.labels if isinstance(label, int)}))
    return Video(item.id, layout, frames, labels, fields=dict(item.fields), group=item.group)


def named_classes(files: Iterable[File]) -> Vocabulary | None:
    """The classes that the tables name, in alphabetical order; None if they give numbers alone."""
    items = (item for file in files if isinstance(file, Bundle) for item in file.items)
    labels = {label for item in items for label in item.labels}
    if all(isinstance(label, int) for label in labels):
        return None
    spellings = {name.casefold(): name for name in sorted(map(str, labels), reverse=True)}
    return Vocabulary(classes=tuple(Entity(name=spellings[name]) for name in sorted(spellings)))


def with_class_ids(file: File, vocabulary: Vocabulary) -> File:
    """Turns the label names of a bundle into ids. Where any row has a name, a number may be one too."""
    if not isinstance(file, Bundle):
        return file
    ids: dict[str, list[int]] = {}
    for index, entity in enumerate(vocabulary.classes):
        ids.setdefault(entity.name.casefold(), []).append(index)
    by_name = any(isinstance(label, str) for item in file.items for label in item.labels)

    def class_id(label: int | str, item: Item) -> int | str:
        found = ids.get(str(label).casefold(), []) if by_name else []
        if len(found) > 1:
            raise Refusal(f"{file.uri}, line {item.number}: classes {found} are all named {label!r}. Give the id.")
        return found[0] if found else label

    def resolved(item: Item) -> Item:
        labels = tuple(class_id(label, item) for label in item.labels)
        unknown = [f"expected a class of the vocabulary, found {each!r}" for each in labels if isinstance(each, str)]
        return replace(item, labels=labels, fault=item.fault or "".join(unknown[:1]))

    return Bundle.of(file.uri, [resolved(item) for item in file.items])
