"""What preprocess would make of some files, found without writing anything."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from filmgate.components.preprocess.pack import scan
from filmgate.components.preprocess.splits import TEST, TRAIN, require_splits, small_test_notice
from filmgate.components.preprocess.validation import DataValidator
from filmgate.config import Config, Split
from filmgate.data import Layout, Problem
from filmgate.registry.documents import Shares
from filmgate.runtime import InputError
from filmgate.runtime.manifests import Source


@dataclass(frozen=True)
class CheckResult:
    files: int
    videos: int
    """Distinct good videos."""
    frames: int
    labels: int
    classes: int
    """Classes that label at least one video."""
    segments: int
    layout: Layout | None
    splits: dict[Split, int] | None
    notices: list[str]
    problems: list[Problem]
    refusal: str | None
    """Why a run would stop."""


def check(
    sources: Sequence[Source], config: Config, num_classes: int, shares: Shares | None, as_run: bool
) -> CheckResult:
    """With `as_run` the files have their roles, so they need labels and must fill every split."""
    data, roles = config.data, [source.role for source in sources]
    scans = [scan(source.file, data.records) for source in sources]
    validator = DataValidator([part for part, _ in scans], num_classes, config)
    index = validator.index((facts for _, facts in scans), roles, shares, labelled=as_run and config.needs_labels)
    refusal = None
    try:
        validator.enforce(data.max_bad_fraction)
        if as_run:
            require_splits(index.count(index.videos), data)
            validator.fields.require_values(train := index.split(TRAIN))
            for task in config.tasks:
                task.check_data(config, train, index.count(index.segments))
    except InputError as error:
        refusal = str(error)
    labels = pc.list_flatten(index.videos["labels"])
    return CheckResult(
        files=len(sources),
        videos=len(index.videos),
        frames=int(index.videos["frames"].to_numpy().sum()),
        labels=len(labels),
        classes=len(labels.unique()),
        segments=len(index.segments),
        layout=validator.layout,
        splits=index.count(index.videos) if as_run else None,
        notices=validator.notices
        + index.notices
        + (small_test_notice(index.split(TEST), config) if as_run or not data.test else []),
        problems=validator.problems or ([Problem.of_all(refusal)] if refusal else []),
        refusal=refusal,
    )
