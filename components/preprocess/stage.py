"""From a snapshot to a dataset."""

import json
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

import numpy as np

from filmgate import storage
from filmgate.base.console import counted, say, warn
from filmgate.base.errors import Failure
from filmgate.base.fingerprints import fingerprint
from filmgate.components.preprocess.classes import misspelt_classes
from filmgate.components.preprocess.drift import check_drift
from filmgate.components.preprocess.fields import FieldReader
from filmgate.components.preprocess.pack import pack
from filmgate.components.preprocess.splits import TRAIN, require_splits, small_test_notice
from filmgate.components.preprocess.validation import DataValidator
from filmgate.config import SPLITS, Config, Split
from filmgate.data import FieldSummary, describe, first_examples, present
from filmgate.data.field_types import FIELD_TYPES
from filmgate.data.fields import Fields
from filmgate.data.store import FACTS, SEGMENTS, VIDEOS, Part, Parts, Videos, read_table, write_table
from filmgate.data.store.part import looks_whole
from filmgate.runs.journal import Journal
from filmgate.runs.listed import listed_files, without_files
from filmgate.runs.manifests import TRANSFORM, Dataset, Snapshot, with_worker_image
from filmgate.sources.rows import RowGroup, files_behind, total_bytes
from filmgate.storage.backend import DRAFT, File
from filmgate.storage.documents import MANIFEST
from filmgate.storage.integrity import keep_if_whole, listed_as_whole
from filmgate.tasks import tasks_of

VERSION = 2
CHECKING_THREADS = 8


def step(snapshot_path: str, run: str, image: str, output: str) -> None:
    snapshot = Snapshot.read(snapshot_path)
    with Journal(snapshot.workdir, run).step("preprocess") as publish:
        publish(preprocess(with_worker_image(snapshot, image)), output)


def preprocess(snapshot: Snapshot, needs: Sequence[Split] = SPLITS) -> Dataset:
    """Packs, indexes and analyses the data. `needs` are the splits that must not be empty."""
    snapshot = _pack_new_files(snapshot)
    config = snapshot.config
    names = snapshot.part_names
    roles = [source.role for source in snapshot.sources]
    settings = config.data.cache_key(), snapshot.shares, config.needs_labels, snapshot.analysis_key()
    folder = snapshot.folder("datasets", name := fingerprint("dataset", VERSION, names, roles, settings))
    keep_if_whole(folder)
    dataset = Dataset.once(folder, lambda: _build(snapshot, names, name, needs))
    require_splits(dataset.videos, config.data, needs)
    reader = snapshot.reader(dataset)
    for task in tasks_of(Fields.declared_in(config)):
        task.check_data(config, reader.videos("train"), dataset.segments)
    notices = (
        snapshot.notices
        + dataset.notices
        + [x for task in tasks_of(Fields.declared_in(config)) for x in task.notices(reader.videos("train"))]
    )
    notices += (
        misspelt_classes(np.array(dataset.class_counts), snapshot.vocabulary) if snapshot.vocabulary_from_data else []
    )
    notices += small_test_notice(reader.videos("test"), config) if "test" in needs else []
    for notice in notices:
        warn(notice)
    sizes = ", ".join(f"{split} {count:,}" for split, count in dataset.videos.items())
    say(f"Preprocess: {dataset.layout}. Videos: {sizes}")
    drift = check_drift(snapshot, dataset)
    return dataset.model_copy(update={"notices": notices, "drift": drift, "gone": snapshot.gone})


def _build(snapshot: Snapshot, names: list[str], name: str, needs: Sequence[Split]) -> Dataset:
    data, root, folder = snapshot.config.data, snapshot.folder("parts"), snapshot.folder("datasets", name)
    with ThreadPoolExecutor(CHECKING_THREADS) as pool:
        stored = pool.map(Part.read, (storage.join(root, part, MANIFEST) for part in names))
        parts = [part.found_at(x.file, x.first_row) for part, x in zip(stored, snapshot.sources, strict=True)]
    validator = DataValidator(parts, snapshot.vocabulary.ids, snapshot.config)
    roles, labelled = [source.role for source in snapshot.sources], snapshot.config.needs_labels
    index = validator.index(
        lambda at: read_table(storage.join(root, names[at], FACTS)), roles, snapshot.shares, labelled
    )
    layout = validator.enforce(data.max_bad_fraction)
    require_splits(index.count(index.videos), data, needs)
    train = index.split(TRAIN)
    validator.fields.require_values(train)

    write_table(storage.join(folder, VIDEOS), index.videos)
    write_table(storage.join(folder, SEGMENTS), index.segments)
    if validator.problems:
        listing = storage.join(folder, "bad_records.jsonl")
        storage.write_bytes(listing, "".join(f"{json.dumps(asdict(bad))}\n" for bad in validator.problems).encode())
        warn(f"going on without these records, all of which are listed in {listing}\n{describe(validator.problems)}")

    means, variances = _analyse_features(snapshot, snapshot.parts(names, layout), train)
    return Dataset(
        fingerprint=name,
        shares=index.shares,
        layout=layout,
        parts=names,
        videos=index.count(index.videos),
        frames=index.count(index.videos, index.videos["frames"].to_numpy()),
        segments=index.count(index.segments),
        class_counts=np.bincount(train.labels.flatten().to_numpy(), minlength=len(snapshot.vocabulary)).tolist(),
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
    analysed: dict[str, dict[str, object]] = {}
    outputs = {name: each for name, each in config.declared.items() if name in config.outputs}
    targets = {name: each for name, each in outputs.items() if not FIELD_TYPES[each.type].names_in}
    for transform, declared in ((TRANSFORM, config.inputs), ("targets", targets)):
        if declared:
            from filmgate.components.preprocess.analysis import analyse_fields

            # The sample is drawn for each field apart, so that a rare one is in it.
            most = config.preprocess.analysis_videos
            chosen = np.concatenate([train[present(train.fields[name])].sample(most).hash for name in declared])
            analysed |= analyse_fields(declared, train[np.isin(train.hash, chosen)], storage.join(folder, transform))
    return {name: reader.summary(name, train, **analysed.get(name, {})) for name in config.declared}


def _pack_new_files(snapshot: Snapshot) -> Snapshot:
    """Returns the snapshot, less any files that went before they were packed."""
    while True:
        new = listed_files(snapshot, _unpacked(snapshot))
        try:
            _pack(snapshot, new)
            return snapshot
        except (Failure, OSError):
            gone = storage.gone(file for source in new.values() for file in files_behind(source))
            if not gone:
                raise
            snapshot = without_files(snapshot, gone)


def _unpacked(snapshot: Snapshot) -> set[str]:
    """The names of the parts to pack. Every part that is used again is first checked against its checksums."""
    unsure = list(set(snapshot.part_names) - listed_as_whole(snapshot.folder("parts")))
    with ThreadPoolExecutor(CHECKING_THREADS) as pool:
        whole = pool.map(lambda name: keep_if_whole(snapshot.folder("parts", name), looks_whole), unsure)
        return {name for name, kept in zip(unsure, whole, strict=True) if not kept}


def _pack(snapshot: Snapshot, new: dict[str, File]) -> None:
    if not new:
        return
    root = snapshot.folder("parts")
    say(f"Preprocess: packing {len(new):,} of {counted(len(set(snapshot.part_names)), 'part')}")
    from filmgate.runs.beam_runner import run_on_each  # Beam is slow to import

    _require_room([file for file in new.values() if not getattr(file, "has_clips", False)], root)
    config, shared = snapshot.config, storage.join(root, f"{DRAFT}{uuid.uuid4().hex[:12]}")
    try:
        named = [(name, file.copied_to(shared) if isinstance(file, RowGroup) else file) for name, file in new.items()]
        run_on_each("Pack", named, partial(pack, form=config.data.records, root=root), config.preprocess.beam)
    finally:
        storage.remove(shared)


def _require_room(files: list[File], root: str) -> None:
    """A part is a little larger than a plain source, and a file is held twice while it is packed."""
    needed = 1.02 * total_bytes(files) + max((file.size for file in files), default=0)
    if needed > (free := storage.free_bytes(root)):
        raise Failure(
            f"The store is a second copy of the data, and needs {needed / 1e6:,.0f} MB more in {root}, where the "
            f"disk has {free / 1e6:,.0f} MB free. Free some space, or choose another work folder."
        )
