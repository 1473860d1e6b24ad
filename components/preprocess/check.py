"""What preprocess would make of some files, found without writing anything."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc
from rich.progress import track

from filmgate.base.console import console
from filmgate.base.errors import InputError
from filmgate.components.preprocess.classes import extremes, misspelt_classes, rare_classes
from filmgate.components.preprocess.pack import scan
from filmgate.components.preprocess.splits import TEST, TRAIN, require_splits, small_test_notice
from filmgate.components.preprocess.validation import DataValidator
from filmgate.config import Config, Split
from filmgate.data import Layout, Problem
from filmgate.data.fields import Fields
from filmgate.data.vocabulary import Vocabulary
from filmgate.registry.documents import Shares
from filmgate.sources.clips import DecodedOnly, layout_of
from filmgate.sources.listing import Source, extraction_of, table_notices
from filmgate.sources.rows import RowGroup
from filmgate.storage.backend import File
from filmgate.tasks import tasks_of


@dataclass(frozen=True)
class CheckResult:
    files: int
    videos: int
    """Distinct good videos."""
    frames: int
    labels: int
    classes: int
    """Classes that label at least one video."""
    commonest: dict[str, int]
    rarest: dict[str, int]
    highest_label: int | None
    named: bool
    """Whether the classes have names."""
    segments: int
    columns: list[str]
    """For each table, which column was taken for what."""
    layout: Layout | None
    splits: dict[Split, int] | None
    notices: list[str]
    problems: list[Problem]
    refusal: str | None
    """Why a run would stop."""


def check(
    sources: Sequence[Source], config: Config, vocabulary: Vocabulary, shares: Shares | None, as_run: bool
) -> CheckResult:
    """With `as_run` the files have their roles, so they need labels and must fill every split."""
    data, roles = config.data, [source.role for source in sources]
    extraction = extraction_of(sources)
    decoder = DecodedOnly(*config.sampling)
    files = [replace(x.file, clips=decoder) if getattr(x.file, "has_clips", False) else x.file for x in sources]  # type: ignore[call-arg]
    scans = [scan(file, data.records) for file in _shown(files)]
    if extraction and any(part.layout == decoder.layout for part, _ in scans):
        scans = [
            (
                part.model_copy(update={"layout": layout_of(extraction)}) if part.layout == decoder.layout else part,
                facts,
            )
            for part, facts in scans
        ]
    validator = DataValidator([part for part, _ in scans], vocabulary.ids, config)
    index = validator.index(lambda at: scans[at][1], roles, shares, labelled=as_run and config.needs_labels)
    notices = table_notices(sources) + validator.notices + index.notices
    refusal = None
    try:
        validator.enforce(data.max_bad_fraction if as_run else data.max_bad_fraction or 0)
        if as_run:
            require_splits(index.count(index.videos), data)
            validator.fields.require_values(train := index.split(TRAIN))
            for task in tasks_of(Fields.declared_in(config)):
                task.check_data(config, train, index.count(index.segments))
                notices += task.notices(train)
    except InputError as error:
        refusal = str(error)
    labels = pc.list_flatten(index.videos["labels"])
    counts, train_counts, test_counts = (
        np.bincount(each.to_numpy(), minlength=len(vocabulary))
        for each in (labels, index.split(TRAIN).labels.flatten(), index.split(TEST).labels.flatten())
    )
    if config.needs_labels:
        notices += misspelt_classes(counts, vocabulary) if vocabulary.is_named and not data.vocabulary else []
        notices += (
            rare_classes(train_counts, test_counts, vocabulary) if as_run else rare_classes(counts, None, vocabulary)
        )
    notices += small_test_notice(index.split(TEST), config) if as_run or not data.test else []
    commonest, rarest = extremes(counts, vocabulary)
    return CheckResult(
        files=len({source.file.uri for source in sources}),
        commonest=commonest,
        rarest=rarest,
        named=vocabulary.is_named,
        highest_label=pc.max(labels).as_py(),
        columns=[file.reading for file in files if isinstance(file, RowGroup) and file.reading],
        videos=len(index.videos),
        frames=int(index.videos["frames"].to_numpy().sum()),
        labels=len(labels),
        classes=len(labels.unique()),
        segments=len(index.segments),
        layout=validator.layout,
        splits=index.count(index.videos) if as_run else None,
        notices=notices,
        problems=validator.problems or ([Problem.of_all(refusal)] if refusal else []),
        refusal=refusal,
    )


def _shown(files: list[File]) -> Iterable[File]:
    return track(files, "Checking", console=console(), transient=True) if console().is_terminal else files
