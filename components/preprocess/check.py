"""What preprocess would make of some shards, found without writing anything."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rich.progress import track

from filmgate.base.console import console
from filmgate.base.errors import InputError
from filmgate.components.preprocess.classes import extremes, misspelt_classes, rare_classes
from filmgate.components.preprocess.indexing import Index
from filmgate.components.preprocess.sides import TEST, TRAIN, require_splits, small_test_notice
from filmgate.components.preprocess.validation import DataValidator
from filmgate.config import SPLITS, Config, Split
from filmgate.data import Layout, Problem
from filmgate.data.compressed_table import CompressedTable
from filmgate.data.fields import Fields, event_outputs
from filmgate.data.listing import Listing
from filmgate.data.vocabulary import Vocabulary
from filmgate.features.checking import CheckedContents
from filmgate.features.readers import Unencoded, extraction_of, with_features
from filmgate.media.sampling import choose_sampling
from filmgate.registry import Registry
from filmgate.registry.ledger import Ledger
from filmgate.registry.migrations import KeptHashes
from filmgate.sources.class_choice import Labelling
from filmgate.sources.finding import with_stated_splits
from filmgate.sources.scanning import Scan, scan
from filmgate.sources.shards import Shard
from filmgate.tasks import tasks_of


@dataclass(frozen=True)
class CheckResult:
    """What `filmgate check` prints. With `--json`, these are the keys."""

    files: int
    videos: int
    """Distinct good videos."""
    unlabelled: int
    """Those of them of which no class is known to be present or absent."""
    frames: int
    """At the config's frame rate."""
    added_frames: int
    """How many more are encoded, because short clips are sampled faster."""
    labels: int
    classes: int
    """Classes that label at least one video."""
    commonest: dict[str, int]
    rarest: dict[str, int]
    highest_label: int | None
    named: bool
    """Whether the classes have names."""
    timed: bool
    """Whether the labels have times, so that the model finds moments."""
    exclusive: list[str]
    """The classes that exclude each other."""
    groups: int
    """How many sources the videos come from, or 0 if nothing states one."""
    grouped_by: str
    segments: int
    columns: list[str]
    """For each table or folder, what was taken for what."""
    layout: Layout | None
    splits: dict[Split, int] | None
    notices: list[str]
    problems: list[Problem]
    refusal: str | None
    """Why a run would stop."""
    fitting_rate: float | None
    """If most timed labels lie past the end of their videos, the fewest frames a second at which they would fit."""
    skipped: dict[str, int] = field(default_factory=dict)
    """How many files in the data's folders were passed over, by suffix."""


def dry_run(
    shards: Sequence[Shard],
    config: Config,
    labelling: Labelling,
    registry: Registry,
    labelled: bool,
    decoder: CheckedContents | None,
) -> tuple[list[Listing], DataValidator, Index]:
    """Reads and indexes some shards in memory. It returns each one's listing too.

    With `labelled`, each source needs labels. Without a `decoder`, no video file is opened.
    """
    stand_in = Unencoded(None, extraction_of(shards), decoder.read if decoder else None)
    shards = with_features(shards, stand_in)
    config = with_stated_splits(config, shards)
    listings = []
    parts = []
    facts = {}
    for number, shard in enumerate(_with_progress_bar(shards)):
        scanned = scan(shard, config.data.records)
        listings.append(scanned.listing)
        parts.append(scanned.part)
        facts[number] = CompressedTable(scanned.facts)
    validator = DataValidator([shard.file for shard in shards], parts, labelling, config)
    shares = registry.shares()
    kept_hashes = KeptHashes(registry.location, shares)
    index = validator.index(
        lambda number: (shards[number], Scan(listings[number], parts[number], facts.pop(number).table())),
        shares,
        kept_hashes,
        Ledger.in_folder(registry.location),
        labelled,
    )
    return listings, validator, index


def check(
    shards: Sequence[Shard],
    config: Config,
    labelling: Labelling,
    registry: Registry,
    as_run: bool,
    decoder: CheckedContents,
) -> CheckResult:
    """Validates and summarises some shards. `as_run`, they have their roles, need labels and must fill every split."""
    vocabulary = labelling.vocabulary
    config = with_stated_splits(config, shards)
    _, validator, index = dry_run(shards, config, labelling, registry, as_run and config.needs_labels, decoder)
    notices = [notice for shard in shards for notice in shard.notices] + validator.notices + index.notices
    refusal = None
    try:
        if as_run:
            notices += _require_trainable(validator, index, config)
        else:
            validator.enforce(config.data.max_bad_fraction or 0)
    except InputError as error:
        refusal = str(error)

    labels = pc.list_flatten(index.videos["labels"])
    counts = _class_counts(labels, vocabulary)
    if config.needs_labels:
        notices += _class_notices(index, counts, config, vocabulary, as_run)
    if as_run or not config.data.test:
        notices += small_test_notice(index.split(TEST), config)
    commonest, rarest = extremes(counts, vocabulary)
    frames = np.concatenate([index.videos["frames"].to_numpy(), index.unlabelled["frames"].to_numpy()])
    labelled = sum(len(index.split(split).labelled()) for split in range(len(SPLITS)))
    extraction = extraction_of(shards)
    added_frames = _added_frames(index.copies, extraction.frames_per_second if extraction else config.sampling[0])
    return CheckResult(
        files=len({shard.file.uri for shard in shards}),
        videos=len(frames),
        unlabelled=len(frames) - labelled if config.needs_labels else 0,
        frames=int(frames.sum()) - added_frames,
        added_frames=added_frames,
        labels=len(labels),
        classes=len(labels.unique()),
        commonest=commonest,
        rarest=rarest,
        highest_label=pc.max(labels).as_py(),
        named=vocabulary.is_named,
        timed=index.timed,
        exclusive=[vocabulary.name(label) for label in index.exclusive],
        groups=index.groups,
        grouped_by=index.grouping.origin,
        segments=len(index.segments),
        columns=[shard.description for shard in shards if shard.description],
        layout=validator.layout,
        splits=index.count(index.videos) if as_run else None,
        notices=notices,
        problems=[Problem.of_all(refusal)] if refusal and not validator.problems else validator.problems,
        refusal=refusal,
        fitting_rate=validator.admission.late_labels.fitting_rate,
    )


def _added_frames(copies: pa.Table, rate: float) -> int:
    """How many frames the clips that were sampled faster than `rate` have gained by that."""
    clips = copies.filter(pc.and_(pc.not_equal(copies["clip"], ""), pc.greater(copies["frame_rate"], rate)))
    _, distinct = np.unique(clips["hash"].to_numpy(), return_index=True)
    added = 0
    for clip in clips.select(["frames", "frame_rate"]).take(distinct).to_pylist():
        usual = choose_sampling(clip["frames"] / clip["frame_rate"], clip["frames"], rate, min_frames=1)
        added += clip["frames"] - usual.frames
    return added


def _require_trainable(validator: DataValidator, index: Index, config: Config) -> list[str]:
    """Refuses what a run would, and returns the tasks' notices."""
    validator.enforce(config.data.max_bad_fraction)
    require_splits(index.count(index.videos), config.data)
    train = index.split(TRAIN)
    validator.fields.require_values(train, event_outputs(config))
    notices = []
    for task in tasks_of(Fields.declared_in(config)):
        task.check_data(config, train, index.count(index.segments))
        notices += task.notices(train)
    return notices


def _class_notices(index: Index, counts: np.ndarray, config: Config, vocabulary: Vocabulary, as_run: bool) -> list[str]:
    from_data = vocabulary.is_named and not config.data.vocabulary
    notices = misspelt_classes(counts, vocabulary) if from_data else []
    if not as_run:
        return notices + rare_classes(counts, None, vocabulary)
    train = _class_counts(index.split(TRAIN).labels.flatten(), vocabulary)
    test = _class_counts(index.split(TEST).labels.flatten(), vocabulary)
    return notices + rare_classes(train, test, vocabulary)


def _class_counts(labels: pa.Array, vocabulary: Vocabulary) -> np.ndarray:
    return np.bincount(labels.to_numpy(), minlength=len(vocabulary))


def _with_progress_bar(shards: Sequence[Shard]) -> Iterable[Shard]:
    """Video files are counted as they are decoded."""
    is_shown = console().is_terminal and not any(shard.has_clips for shard in shards)
    return track(shards, "Checking", console=console(), transient=True) if is_shown else shards
