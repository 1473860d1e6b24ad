"""The Garden's training files and its validation files, each packed as a dataset of its own.

The Garden trains on every training video, even one that it validates on, and evaluates without the training files.
"""

from collections.abc import Sequence

from filmgate.base.errors import InputError
from filmgate.base.fingerprints import fingerprint
from filmgate.components.preprocess.stage import preprocess
from filmgate.config import Config, DataConfig, Role
from filmgate.config.garden.experiment import Validation
from filmgate.config.garden.keys import TRAIN, VALIDATION
from filmgate.runs.journal import Journal
from filmgate.runs.manifests import Dataset, Snapshot
from filmgate.runs.stored_shards import store_shards
from filmgate.sources.class_lists import read_vocabulary
from filmgate.sources.contents import Contents
from filmgate.sources.finding import find_shards
from filmgate.sources.request import Request


def training_data(config: Config, workdir: str) -> tuple[Snapshot, Dataset]:
    """Packs and indexes the training files."""
    snapshot = _snapshot(config, workdir, TRAIN, config.data.train, "train")
    return snapshot, preprocess(snapshot, needs=("train",))


def validation_data(config: Config, validation: Validation, workdir: str) -> tuple[Snapshot, Dataset]:
    """Packs and indexes the validation files, all as the validate split."""
    # Segment files need no video labels. They are split by hash, so the whole range goes to `validate`.
    role: Role = "segments" if validation.on_segments else "validate"
    data = config.data.model_copy(update={"validation": tuple(validation.patterns), "validate_fraction": 1.0})
    if validation.on_segments:
        data = data.model_copy(update={"segments": data.validation})
    snapshot = _snapshot(config.model_copy(update={"data": data}), workdir, VALIDATION, validation.patterns, role)
    dataset = preprocess(snapshot, needs=("validate",))
    if validation.on_segments and not dataset.segments["validate"]:
        raise InputError(
            f"{VALIDATION}.segment_labels is true, but {', '.join(validation.patterns)} has no segment ratings. "
            "Set it to false to evaluate on video labels."
        )
    return snapshot, dataset


def _snapshot(config: Config, workdir: str, side: str, patterns: Sequence[str], role: Role) -> Snapshot:
    """A snapshot outside any registry. It goes into a journal, from which `clean` learns what is in use."""
    contents = Contents(workdir)
    try:
        shards = find_shards(patterns, Request(role=role, contents=contents))
    except InputError as refusal:
        raise InputError(f"{side}.input_path: {refusal}") from None
    sources = store_shards(shards, config.data.records, workdir, contents)
    snapshot = Snapshot(
        key=fingerprint("garden", sources),
        unchanged=False,
        config=config,
        workdir=workdir,
        registry=config.registry_in(workdir),
        sources=sources,
        vocabulary=read_vocabulary(config.data),
        champion=None,
    )
    readable = snapshot.model_copy(update={"config": _readable(config)})
    Journal(workdir, f"garden-{snapshot.key}").keep("snapshot", readable)
    return snapshot


def _readable(config: Config) -> Config:
    """What `clean` needs of the config, which is what names the parts."""
    return Config(data=DataConfig(train=("garden",), records=config.data.records))
