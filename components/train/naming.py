"""A training's fingerprint. It covers the train and validate splits, and nothing of the test split."""

import hashlib
from collections.abc import Mapping

import numpy as np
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
    outputs = [(name, each.cache_key()) for name, each in fields.outputs.items()]
    settings: list[object] = [architecture.cache_key(), outputs, config.cache_key(), parent and parent.fingerprint]
    settings.append(teaching and teaching.cache_key())
    # The schedule and the batch, as they would be on one device.
    settings.append(make_plan(config, architecture, dataset.videos["train"], devices=1))
    videos = _videos_key(snapshot, dataset)
    categories = _categories(fields.summaries)
    return fingerprint("training", VERSION, videos, snapshot.analysis_key(), categories, settings, snapshot.devices)


def _categories(summaries: Mapping[str, FieldSummary]) -> dict[str, tuple[str, ...]]:
    return {name: summary.categories for name, summary in summaries.items()}


def _videos_key(snapshot: Snapshot, dataset: Dataset) -> str:
    """A hash of all that training reads of a dataset, whatever the order of its files."""
    folder, digest = snapshot.folder("datasets", dataset.fingerprint), hashlib.sha256()
    tables = (read_table(storage.join(folder, name)) for name in (VIDEOS, SEGMENTS))
    videos, ratings = (table.filter(pc.not_equal(table["split"], SPLITS.index("test"))) for table in tables)
    videos = videos.sort_by("hash")
    parts = np.array([id_hash(name) for name in dataset.parts], np.uint64)[videos["part"].to_numpy()]
    labels = pc.list_value_length(videos["labels"]), pc.list_flatten(videos["labels"])
    fields = [videos[name] for name in sorted(videos.column_names) if name.startswith(FIELD)]
    for column in (parts, videos["hash"], videos["split"], *labels, *fields, *ratings.columns):
        values = np.asarray(column)
        digest.update("\0".join(values).encode() if values.dtype == object else values.tobytes())
    return digest.hexdigest()
