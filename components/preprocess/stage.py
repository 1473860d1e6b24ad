"""From a snapshot to a dataset."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from filmgate import storage
from filmgate.base.console import counted, say, warn
from filmgate.base.errors import Damaged, Failure, InputError
from filmgate.base.fingerprints import fingerprint
from filmgate.base.garbage import seldom_collected
from filmgate.components.preprocess.classes import misspelt_classes
from filmgate.components.preprocess.drift import check_drift
from filmgate.components.preprocess.fields import FieldReader
from filmgate.components.preprocess.indexing import Index
from filmgate.components.preprocess.pack import pack, require_unchanged
from filmgate.components.preprocess.sides import TRAIN, require_splits, small_test_notice
from filmgate.components.preprocess.validation import DataValidator
from filmgate.config import SPLITS, Config, Split
from filmgate.data import FieldSummary, Layout, describe, first_examples, present
from filmgate.data.fields import Fields, event_outputs, value_fields
from filmgate.data.listing import Listing
from filmgate.data.store import FACTS, NAMES, SEGMENTS, VIDEOS, Part, Parts, Videos, read_table, write_table
from filmgate.data.store.part import looks_whole
from filmgate.hardware.imports import hidden_modules
from filmgate.registry.ledger import Ledger
from filmgate.registry.migrations import KeptHashes
from filmgate.runs.journal import Journal
from filmgate.runs.manifests import LISTINGS, TRANSFORM, Dataset, Snapshot, StoredShard, with_worker_image
from filmgate.runs.private_settings import PrivateSettings
from filmgate.runs.stored_shards import labelling_of, load_shard, without_files
from filmgate.sources.scanning import Scan, scan
from filmgate.sources.shards import Shard, total_bytes
from filmgate.storage.documents import MANIFEST
from filmgate.storage.integrity import keep_if_whole, listed_as_whole
from filmgate.tasks import tasks_of

VERSION = 3
CHECKING_THREADS = 8
UNUSED_IN_PROCESS = (
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apitools",
    "google.cloud.dataflow",
    "scipy.ndimage",
)
"""What Beam and TFT import wherever they find it, which doubles their time. Only another runner may need any of it."""


def step(snapshot_path: str, run: str, image: str, output: str) -> None:
    """The pipeline's step."""
    snapshot = Snapshot.read(snapshot_path)
    has_beam_options = snapshot.config.preprocess.beam or PrivateSettings.from_environment().beam
    with (
        Journal(snapshot.workdir, run).step("preprocess") as publish,
        hidden_modules(() if has_beam_options else UNUSED_IN_PROCESS),
    ):
        publish(preprocess(with_worker_image(snapshot, image)), output)


@seldom_collected()
def preprocess(snapshot: Snapshot, needs: Sequence[Split] = SPLITS) -> Dataset:
    """Packs, indexes and analyses the data. `needs` are the splits that must not be empty."""
    snapshot = _pack_new_shards(snapshot)
    config = snapshot.config
    ledger = Ledger.in_folder(snapshot.registry)
    name = _dataset_name(snapshot, ledger)
    folder = snapshot.folder("datasets", name)
    keep_if_whole(folder)
    dataset = Dataset.once(folder, lambda: _build(snapshot, name, ledger, needs))
    require_splits(dataset.videos, config.data, needs)

    if config.needs_moments and not dataset.timed:
        raise InputError(
            "tags.false_alarms_per_hour, and a gate on moments, need labels with times as the only output, "
            "and no gate on whole videos or segments."
        )

    reader = snapshot.reader(dataset)
    train = reader.videos("train")
    notices = snapshot.notices + dataset.notices
    for task in tasks_of(Fields.declared_in(config)):
        task.check_data(config, train, dataset.segments)
        notices += task.notices(train)
    if snapshot.vocabulary_from_data:
        notices += misspelt_classes(np.array(dataset.class_counts), snapshot.vocabulary)
    if "test" in needs:
        notices += small_test_notice(reader.videos("test"), config)
    for notice in notices:
        warn(notice)
    sizes = ", ".join(f"{split} {count:,}" for split, count in dataset.videos.items())
    say(f"Preprocess: {dataset.layout}. Videos: {sizes}")
    drift = check_drift(snapshot, dataset)
    return dataset.model_copy(update={"notices": notices, "drift": drift, "gone": snapshot.gone})


def index_shards(
    snapshot: Snapshot, ledger: Ledger, needs: Sequence[Split] = SPLITS
) -> tuple[Index, Layout, DataValidator]:
    """The index of a snapshot whose parts are packed, and their layout. It refuses data that a run cannot use."""
    config = snapshot.config
    with ThreadPoolExecutor(CHECKING_THREADS) as pool:
        parts = list(pool.map(Part.read, [snapshot.folder("parts", name, MANIFEST) for name in snapshot.part_names]))

    def read(number: int) -> tuple[Shard, Scan]:
        stored = snapshot.sources[number]
        shard = load_shard(stored, snapshot.workdir, forgotten=snapshot.forgotten)
        listing = _lifted_listing(snapshot, stored, shard) if shard.listing is None else shard.listing
        return shard, Scan(listing, parts[number], read_table(snapshot.folder("parts", stored.part, FACTS)))

    kept_hashes = KeptHashes(snapshot.registry, snapshot.shares)
    validator = DataValidator([stored.file for stored in snapshot.sources], parts, labelling_of(snapshot), config)
    index = validator.index(read, snapshot.shares, kept_hashes, ledger, config.needs_labels)
    layout = validator.enforce(config.data.max_bad_fraction)
    require_splits(index.count(index.videos), config.data, needs)
    validator.fields.require_values(index.split(TRAIN), event_outputs(config))
    kept_hashes.save()
    return index, layout, validator


def _dataset_name(snapshot: Snapshot, ledger: Ledger) -> str:
    """A project's first dataset chooses the shares, and keeps its name once the registry has recorded them."""
    data_key = _data_key(snapshot)
    name_with = partial(fingerprint, "dataset", VERSION, data_key, ledger.state_for(data_key), snapshot.analysis_key())
    with suppress(Damaged):
        first = Dataset.find(snapshot.folder("datasets", name_with(None), MANIFEST))
        if first and first.shares == snapshot.shares:
            return first.fingerprint
    return name_with(snapshot.shares)


def _data_key(snapshot: Snapshot) -> str:
    """A fingerprint of the listed videos, and of all that decides how their annotations are read."""
    config = snapshot.config
    shards = [(stored.part, stored.listing, stored.role, stored.is_archive) for stored in snapshot.sources]
    corrections = (snapshot.answers, snapshot.listed_vocabulary, snapshot.forgotten, snapshot.vocabulary_from_data)
    marks = {name: output.model_dump(include={"marks", "classes"}) for name, output in event_outputs(config).items()}
    times = (marks, config.rates_segments, config.may_find_moments)
    return fingerprint(shards, corrections, config.data.cache_key(), sorted(config.outputs), times)


def _lifted_listing(snapshot: Snapshot, stored: StoredShard, shard: Shard) -> Listing:
    """What packing lifted out of a file of records. If that is damaged or gone, the file is read for it again."""
    uri = storage.join(snapshot.workdir, LISTINGS, stored.listing)
    try:
        return Listing.read(uri)
    except Damaged:
        listing = scan(shard, snapshot.config.data.records).listing
        require_unchanged(shard)
        storage.write_bytes(uri, listing.encode())
        return listing


def _build(snapshot: Snapshot, name: str, ledger: Ledger, needs: Sequence[Split]) -> Dataset:
    index, layout, validator = index_shards(snapshot, ledger, needs)
    folder = snapshot.folder("datasets", name)
    write_table(storage.join(folder, VIDEOS), index.videos)
    write_table(storage.join(folder, SEGMENTS), index.segments)
    write_table(storage.join(folder, NAMES), index.names)
    replace(index.ledger, history=(_data_key(snapshot),)).save(folder)
    if validator.problems:
        uri = storage.join(folder, "bad_records.jsonl")
        lines = [f"{json.dumps(asdict(problem))}\n" for problem in validator.problems]
        storage.write_bytes(uri, "".join(lines).encode())
        warn(f"going on without these records, all of which are listed in {uri}\n{describe(validator.problems)}")

    train = index.split(TRAIN)
    means, variances = _analyse_features(snapshot, snapshot.parts(snapshot.part_names, layout), train)
    return Dataset(
        fingerprint=name,
        shares=index.shares,
        layout=layout,
        parts=snapshot.part_names,
        videos=index.count(index.videos),
        frames=index.count(index.videos, index.videos["frames"].to_numpy()),
        segments=index.count(index.segments),
        class_counts=np.bincount(train.labels.flatten().to_numpy(), minlength=len(snapshot.vocabulary)).tolist(),
        exclusive=index.exclusive,
        timed=index.timed,
        groups=index.groups,
        grouped_by=index.grouping.origin,
        notices=validator.notices + index.notices,
        problems=first_examples(validator.problems),
        left_out=validator.left_out,
        feature_means=means,
        feature_variances=variances,
        summaries=_analyse_fields(snapshot.config, validator.fields, train, folder),
    )


def _analyse_features(snapshot: Snapshot, parts: Parts, train: Videos) -> tuple[list[float], list[float]]:
    if not (len(train) and parts.layout.features):
        return [], []
    from filmgate.components.preprocess.analysis import analyse_features  # it imports TensorFlow

    means, variances = analyse_features(parts, train.sample(snapshot.config.preprocess.analysis_videos))
    return means.tolist(), variances.tolist()


def _analyse_fields(config: Config, reader: FieldReader, train: Videos, folder: str) -> dict[str, FieldSummary]:
    """The inputs get a transform of their own, since the export is not given the outputs."""
    targets = {name: field for name, field in value_fields(config).items() if name in config.outputs}
    analysed: dict[str, dict[str, object]] = {}
    for transform, declared in ((TRANSFORM, config.inputs), ("targets", targets)):
        if declared:
            from filmgate.components.preprocess.analysis import analyse_fields

            # The sample is drawn for each field apart, so that a rare one is in it.
            most = config.preprocess.analysis_videos
            chosen = np.concatenate([train[present(train.fields[name])].sample(most).hash for name in declared])
            analysed |= analyse_fields(declared, train[np.isin(train.hash, chosen)], storage.join(folder, transform))
    return {name: reader.summary(name, train, **analysed.get(name, {})) for name in config.declared}


def _pack_new_shards(snapshot: Snapshot) -> Snapshot:
    """Returns the snapshot, less any files that went before they were packed."""
    while True:
        new = _unpacked(snapshot)
        shards = [load_shard(stored, snapshot.workdir) for stored in new]
        try:
            if new:
                _require_room([shard for shard in shards if not shard.has_clips], snapshot.folder("parts"))
                _pack(snapshot, new)
            return snapshot
        except (Failure, OSError):
            gone = storage.gone(file for shard in shards for file in shard.files())
            if not gone:
                raise
            snapshot = without_files(snapshot, gone)


def _unpacked(snapshot: Snapshot) -> list[StoredShard]:
    """One shard for each part to pack. Every part that is used again is first checked against its checksums."""
    listed_whole = listed_as_whole(snapshot.folder("parts"))
    unsure = {stored.part: stored for stored in snapshot.sources if stored.part not in listed_whole}
    with ThreadPoolExecutor(CHECKING_THREADS) as pool:
        whole = pool.map(lambda name: keep_if_whole(snapshot.folder("parts", name), looks_whole), unsure)
        return [stored for stored, is_whole in zip(unsure.values(), whole, strict=True) if not is_whole]


def _pack(snapshot: Snapshot, new: list[StoredShard]) -> None:
    say(f"Preprocess: packing {len(new):,} of {counted(len(set(snapshot.part_names)), 'part')}")
    from filmgate.runs.beam_runner import run_on_each  # Beam is slow to import

    config = snapshot.config
    pack_one = partial(
        pack,
        workdir=snapshot.workdir,
        form=config.data.records,
        extraction=snapshot.extraction,
        forgotten=snapshot.forgotten,
    )
    run_on_each("Pack", new, pack_one, config.preprocess.beam)
    for stored in new:
        if stored.values:
            storage.remove(storage.join(snapshot.workdir, LISTINGS, stored.values))


def _require_room(shards: list[Shard], root: str) -> None:
    """A part is a little larger than a plain source, and a shard may be held twice while it is packed."""
    needed = 1.02 * total_bytes(shards) + max((shard.file.size for shard in shards), default=0)
    free = storage.free_bytes(root)
    if needed > free:
        raise Failure(
            f"The store is a second copy of the data, and needs {needed / 1e6:,.0f} MB more in {root}, where the "
            f"disk has {free / 1e6:,.0f} MB free. Free some space, or choose another work folder."
        )
