"""A training's fingerprint. It covers the train and validate splits, and nothing of the test split."""

import hashlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate import storage
from filmgate.base.fingerprints import fingerprint
from filmgate.components.train.distillation import Teaching
from filmgate.config.data import SPLITS
from filmgate.config.defaults import make_plan
from filmgate.config.model import Architecture
from filmgate.config.train import TrainConfig
from filmgate.data.fields import Fields, FieldSummary
from filmgate.data.store.arrow import read_table
from filmgate.data.store.index import FIELD, SEGMENTS, VIDEOS
from filmgate.data.video import id_hash
from filmgate.registry.stored_model import ModelCard
from filmgate.runs.manifests import Dataset, Snapshot

VERSION = 2


def training_name(
    snapshot: Snapshot,
    dataset: Dataset,
    architecture: Architecture,
    fields: Fields,
    config: TrainConfig,
    parent: ModelCard | None,
    teaching: Teaching | None = None,
) -> str:
    """The fingerprint of a training on this data with these settings. `parent` is the model of a warm start."""
    settings = [
        architecture.cache_key(),
        [(name, output.cache_key()) for name, output in fields.outputs.items()],
        config.cache_key(),
        parent.fingerprint if parent else None,
        teaching.cache_key() if teaching else None,
        # The schedule and the batch, as they would be on one device.
        make_plan(config, architecture, dataset.videos["train"], devices=1),
    ]
    videos = _videos_key(snapshot, dataset)
    categories = _categories(fields.summaries)
    return fingerprint("training", VERSION, videos, snapshot.analysis_key(), categories, settings, snapshot.devices)


def _categories(summaries: Mapping[str, FieldSummary]) -> dict[str, tuple[str, ...]]:
    return {name: summary.categories for name, summary in summaries.items()}


def _videos_key(snapshot: Snapshot, dataset: Dataset) -> str:
    """A hash of all that training reads of a dataset, whatever the order of its files."""
    folder = snapshot.folder("datasets", dataset.fingerprint)
    videos = _without_test_split(storage.join(folder, VIDEOS)).sort_by("hash")
    ratings = _without_test_split(storage.join(folder, SEGMENTS))
    part_hashes = np.array([id_hash(name) for name in dataset.parts], np.uint64)
    columns = [
        part_hashes[videos["part"].to_numpy()],
        videos["hash"],
        videos["split"],
        pc.list_value_length(videos["labels"]),
        pc.list_flatten(videos["labels"]),
    ]
    columns += [videos[name] for name in sorted(videos.column_names) if name.startswith(FIELD)]
    columns += ratings.columns

    digest = hashlib.sha256()
    for column in columns:
        values = np.asarray(column)
        digest.update("\0".join(values).encode() if values.dtype == object else values.tobytes())
    return digest.hexdigest()


def _without_test_split(uri: str) -> pa.Table:
    table = read_table(uri)
    return table.filter(pc.not_equal(table["split"], SPLITS.index("test")))
