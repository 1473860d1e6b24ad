"""What preprocess would make of some files, found without writing anything."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from filmgate.components.preprocess.audit import Audit
from filmgate.components.preprocess.scan import scan
from filmgate.components.preprocess.splits import build_index, claims, require_ratings, require_splits
from filmgate.config import Config
from filmgate.config.data import Split
from filmgate.config.fields import LABELS
from filmgate.data.layout import Layout
from filmgate.data.problems import Problem
from filmgate.runtime.errors import Refusal
from filmgate.runtime.manifests import Source


@dataclass(frozen=True)
class Findings:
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


def check(sources: Sequence[Source], config: Config, num_classes: int, as_run: bool) -> Findings:
    """With `as_run` the files have their roles, so they need labels and must fill every split."""
    data, labelled = config.data, LABELS in config.outputs
    scans = [scan(source.file, data.records) for source in sources]
    audit = Audit([part for part, _ in scans], num_classes, config.declared)
    claimed = []
    for number, (source, (part, facts)) in enumerate(zip(sources, scans, strict=True)):
        admitted = audit.admit(part, facts, needs_labels=as_run and labelled and source.role != "segments")
        claimed.append(claims(number, admitted, source.role, data))
    index = build_index(claimed, labelled)
    refusal = None
    try:
        audit.enforce(data.max_bad_fraction)
        if as_run:
            require_splits(index.count(index.videos), data)
            require_ratings(index.count(index.segments), config)
            audit.fields.require_values(index.train)
    except Refusal as error:
        refusal = str(error)
    labels = pc.list_flatten(index.videos["labels"])
    return Findings(
        files=len(sources),
        videos=len(index.videos),
        frames=int(index.videos["frames"].to_numpy().sum()),
        labels=len(labels),
        classes=len(labels.unique()),
        segments=len(index.segments),
        layout=audit.layout,
        splits=index.count(index.videos) if as_run else None,
        notices=audit.notices + index.notices,
        problems=audit.problems or ([Problem.of_all(refusal)] if refusal else []),
        refusal=refusal,
    )
