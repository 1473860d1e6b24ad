"""Decides what a project's classes are: those of its class list, the names in its data, or its numbers."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import BaseModel, Field

from filmgate import storage
from filmgate.base.errors import Damaged, InputError
from filmgate.base.fingerprints import fingerprint
from filmgate.config.data import YT8M_CLASSES, DataConfig, RecordFormat
from filmgate.config.schema import Config
from filmgate.data.annotations import Label
from filmgate.data.class_changes import DROPPED, changed_vocabulary
from filmgate.data.video import Video
from filmgate.data.vocabulary import Vocabulary
from filmgate.sources.answers import Answers
from filmgate.sources.class_lists import read_vocabulary
from filmgate.sources.classes import (
    classes_by_name,
    has_names,
    label_counts,
    respelt_names,
    with_class_ids,
    with_numbers_named,
)
from filmgate.sources.shards import Shard
from filmgate.storage.documents import Document

MEMO = "labels.json"
MOST_IDS_A_CLASS = 20
"""Ids of which fewer than one in so many is used are not the positions in a list of classes."""
YT8M_HIGH_LABEL = 1000
"""YouTube-8M's own extractor gives other people's videos the same features, but seldom so many classes."""
YT8M_FEATURES = {("rgb", 1024), ("mean_rgb", 1024)}


class _FileLabels(BaseModel):
    labels: list[int]
    is_youtube_8m: bool = False


class _Memo(Document):
    files: dict[str, _FileLabels] = Field(default_factory=dict)
    """By a fingerprint of the file's location, size and time, and of how it was read."""


@dataclass(frozen=True)
class Labelling:
    """A project's classes, and the corrections that are laid over its listings."""

    listed: Vocabulary
    """The classes that the listings' ids are of."""
    vocabulary: Vocabulary
    """The classes of the model to train, after `data.classes`."""
    from_data: bool
    """Whether they are the names that the data gave, and not a list that the user did."""
    new_ids: Sequence[int]
    """For each class that the listings have, its id in the vocabulary, or -1 if it is dropped. Empty if none moves."""
    answers: Answers

    def changed(self, listed_ids: Iterable[int]) -> set[int]:
        """The ids in the vocabulary of some classes of the listings."""
        ids = set(filter(self.listed.ids.__contains__, listed_ids))
        return {self.new_ids[label] for label in ids} - {DROPPED} if self.new_ids else ids


def with_classes(
    shards: Sequence[Shard],
    config: Config,
    champion: Vocabulary | None = None,
    workdir: str | None = None,
    forgotten: frozenset[int] = frozenset(),
) -> tuple[list[Shard], Labelling]:
    """The shards with ids for any label names, and the project's classes and answers.

    Without a class list in the config, the classes come from the data, and the champion's keep their ids. With a
    `workdir`, what has to be read of records for this is remembered there.
    """
    data = config.data
    if not (data.vocabulary or data.num_classes):
        shards = with_numbers_named(shards)
    answers = Answers.of_files(data.annotations).without(forgotten)
    # With no label head, the answers are about events, whose classes go by their names.
    listed = _choose_vocabulary(shards, answers if config.needs_labels else Answers(), data, champion, workdir)
    if config.needs_labels:
        answers = answers.with_class_ids(listed, data.classes)
    from_data = listed.is_named and not data.vocabulary
    vocabulary, new_ids = changed_vocabulary(listed, data.classes)
    if not len(vocabulary):
        raise InputError("data.classes.drop leaves no class")
    labelling = Labelling(listed, vocabulary, from_data, new_ids, answers)
    notices = respelt_names(label_counts(shards), listed)
    if notices:
        shards = [replace(shards[0], notices=[*shards[0].notices, *notices]), *shards[1:]]
    return with_class_ids(shards, listed, from_data, data.classes), labelling


def _choose_vocabulary(
    shards: Sequence[Shard], answers: Answers, data: DataConfig, champion: Vocabulary | None, workdir: str | None
) -> Vocabulary:
    if data.vocabulary:
        return read_vocabulary(data)
    own = label_counts(shards)
    counts = own + answers.label_counts()
    records = [shard for shard in shards if shard.listing is None and not shard.is_archive]
    if has_names(counts):
        if (records or own) and not has_names(own):
            raise InputError("data.annotations names its classes, but the data numbers them. Give a data.vocabulary.")
        return classes_by_name(counts, champion)
    if data.num_classes:
        return Vocabulary.unnamed(data.num_classes)
    if not records and numbers_are_names(counts, champion):  # a record's labels are always ids
        return classes_by_name(counts, champion)
    count = _count_classes(counts, records, data.records, workdir)
    # A model with fewer outputs than the champion could not stand in for it.
    return Vocabulary.unnamed(max(count, len(champion) if champion else 0))


def numbers_are_names(labels: Collection[Label], champion: Vocabulary | None) -> bool:
    """Whether the numbers that label some tables name their classes, and are not those classes' ids.

    They stay what they were for the champion. In a new project they are names if they are far apart, as years or
    catalogue numbers are.
    """
    numbers = [label for label in labels if isinstance(label, int)]
    if champion:
        names = {entity.name for entity in champion.classes}
        return any(str(number) in names for number in numbers)
    highest = max(numbers, default=0)
    return highest >= 100 and highest > MOST_IDS_A_CLASS * len(numbers) and min(numbers) >= 0


def _count_classes(listed: Collection[Label], records: Sequence[Shard], form: RecordFormat, workdir: str | None) -> int:
    """The highest label plus one, of those `listed` and those in the records; or YouTube-8M's count for its own."""
    labels = {label for label in listed if isinstance(label, int)}
    for file in _labels_of_records(records, form, workdir):
        if file.is_youtube_8m:
            return YT8M_CLASSES
        labels.update(file.labels)
    # A wild label must not size the model. Left out of the count, it is reported as a bad record.
    limit = max(YT8M_CLASSES, MOST_IDS_A_CLASS * len(labels))
    return 1 + max((label for label in labels if 0 <= label < limit), default=0)


def _labels_of_records(shards: Sequence[Shard], form: RecordFormat, workdir: str | None) -> list[_FileLabels]:
    """Each file's labels, up to the first file that is YouTube-8M's."""
    remembered = _Memo()
    if workdir and shards:
        with suppress(Damaged, FileNotFoundError):  # it only saves time
            remembered = _Memo.read(storage.join(workdir, MEMO))
    files = {}
    for shard in shards:
        key = fingerprint(shard.file.uri, shard.file.size, shard.file.stamp, form.id_key, form.label_key)
        files[key] = remembered.files.get(key) or _read_labels(shard, form)
        if files[key].is_youtube_8m:
            break
    if workdir and files.keys() - remembered.files.keys():
        storage.write_bytes(storage.join(workdir, MEMO), _Memo(files=files).encode())
    return list(files.values())


def _read_labels(shard: Shard, form: RecordFormat) -> _FileLabels:
    """Bad records are passed over here. Preprocess reports them."""
    keys_only = RecordFormat(id_key=form.id_key, label_key=form.label_key)
    has_yt8m_features = _has_yt8m_features(shard, keys_only)
    labels: set[int] = set()
    for entry, _ in shard.read(keys_only.model_copy(update={"kind": "fields"})):
        own = [int(annotation.label) for annotation in entry.annotations]
        if has_yt8m_features and any(YT8M_HIGH_LABEL <= label < YT8M_CLASSES for label in own):
            return _FileLabels(labels=[], is_youtube_8m=True)
        labels.update(own)
    return _FileLabels(labels=sorted(labels))


def _has_yt8m_features(shard: Shard, form: RecordFormat) -> bool:
    """Judged by the file's first record."""
    for _, video in shard.read(form):
        features = video.layout.features if isinstance(video, Video) else ()
        return any((feature.name, feature.width) in YT8M_FEATURES for feature in features)
    return False
