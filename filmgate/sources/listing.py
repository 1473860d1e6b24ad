"""The sources that a config names, each in its role."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from filmgate.base.errors import InputError
from filmgate.config.data import DataConfig, Role
from filmgate.config.schema import Config
from filmgate.data.field_types import FIELD_TYPES
from filmgate.data.vocabulary import Vocabulary
from filmgate.encoders.cards import Extraction
from filmgate.sources.class_lists import read_vocabulary
from filmgate.sources.class_numbers import count_classes, numbers_are_names
from filmgate.sources.classes import classes_by_name, named_classes, with_class_ids
from filmgate.sources.clips import FeatureFolder
from filmgate.sources.files import find_files
from filmgate.sources.reading import Reading
from filmgate.sources.rows import RowGroup
from filmgate.storage.backend import File


@dataclass(frozen=True)
class Source:
    file: File
    """A manifest keeps no more of a row group than of a file."""
    role: Role
    part: str = ""
    """The name of its part. Empty until the snapshot has read its bytes."""
    first_row: int = 0
    first_id: str | None = None
    """Of a row group, the line and the id with which it begins."""

    @classmethod
    def of(cls, file: File, role: Role) -> "Source":
        return cls(file, role, "", file.first_number, file.first_id) if isinstance(file, RowGroup) else cls(file, role)


def reading_for(config: Config, role: Role, **settings: Any) -> Reading:
    inputs = [each.key or name for name, each in config.inputs.items()]
    return Reading(
        labels=config.needs_labels or any(FIELD_TYPES[each.type].of_spans for each in config.declared.values()),
        declared=config.declared,
        required=(*inputs, *filter(None, [config.data.group_key])),
        spans=role == "segments" or config.rates_segments,
        vocabulary=read_vocabulary(config.data) if config.data.vocabulary else None,
        **settings,
    )


def list_sources(config: Config, starts: Iterable[str] = (), values: bool = True) -> list[Source]:
    sources, mistakes, starts = [], [], frozenset(starts)
    for role, patterns in config.data.patterns.items():
        reading = reading_for(config, role, starts=starts, values=values) if patterns else Reading()
        try:
            sources += [Source.of(file, role) for file in find_files(patterns, config.data.records, reading)]
        except InputError as refusal:
            mistakes.append(f"data.{role}: {refusal}")
    if mistakes:
        raise InputError("\n".join(mistakes))
    return sources


def with_classes(
    sources: Sequence[Source], config: Config, earlier: Vocabulary | None = None, workdir: str | None = None
) -> tuple[list[Source], Vocabulary]:
    """The sources with ids for any label names, and the vocabulary.

    Without a class list in the config, the classes come from the data, and those of the `earlier` vocabulary (the
    champion's) keep their ids. With a `workdir`, what has to be read of records for this is remembered there.
    """
    files = [source.file for source in sources]
    if config.data.vocabulary:
        vocabulary = read_vocabulary(config.data)
    else:
        vocabulary = named_classes(files, earlier) or _numbered_classes(files, config.data, earlier, workdir)
    from_data = vocabulary.is_named and not config.data.vocabulary
    resolved = with_class_ids(files, vocabulary, from_data)
    return [replace(source, file=file) for source, file in zip(sources, resolved, strict=True)], vocabulary


def _numbered_classes(
    files: Sequence[File], data: DataConfig, earlier: Vocabulary | None, workdir: str | None
) -> Vocabulary:
    """The classes of files whose labels are all numbers."""
    if data.num_classes:
        return Vocabulary.unnamed(data.num_classes)
    if numbers_are_names(files, earlier):
        return classes_by_name(files, earlier)
    # A model with fewer outputs than the champion could not stand in for it.
    earlier_count = len(earlier) if earlier else 0
    return Vocabulary.unnamed(max(earlier_count, count_classes(files, data.records, workdir)))


def table_notices(sources: Iterable[Source]) -> list[str]:
    return [notice for source in sources if isinstance(source.file, RowGroup) for notice in source.file.notices]


def extraction_of(sources: Iterable[Source]) -> Extraction | None:
    """What made the features that `filmgate extract` has written, if the sources are such."""
    folders = (each.file.clips for each in sources if isinstance(each.file, RowGroup))
    return next((folder.extraction for folder in folders if isinstance(folder, FeatureFolder)), None)
