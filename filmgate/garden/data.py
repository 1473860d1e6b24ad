"""The Garden's training files and its validation files, each packed as a dataset of its own.

The Garden trains on every training video, even one that it validates on, and evaluates without the training files.
"""

from collections.abc import Sequence

from filmgate.base.errors import InputError
from filmgate.base.fingerprints import fingerprint
from filmgate.components.preprocess.stage import preprocess
from filmgate.components.snapshot.stage import with_parts
from filmgate.config import Config, DataConfig, Role
from filmgate.config.garden.experiment import Validation
from filmgate.config.garden.keys import TRAIN, VALIDATION
from filmgate.runs.journal import Journal
from filmgate.runs.manifests import Dataset, Snapshot
from filmgate.sources.class_lists import read_vocabulary
from filmgate.sources.contents import Contents
from filmgate.sources.files import find_files
from filmgate.sources.listing import Source


def training_data(config: Config, workdir: str) -> tuple[Snapshot, Dataset]:
    snapshot = _snapshot(config, workdir, TRAIN, config.data.train, "train")
    return snapshot, preprocess(snapshot, needs=("train",))


def validation_data(config: Config, validation: Validation, workdir: str) -> tuple[Snapshot, Dataset]:
    # Segment files need no video labels. They are split by hash, so the whole range goes to `validate`.
    role: Role = "segments" if validation.on_segments else "validate"
    data = config.data.model_copy(update={"validation": tuple(validation.patterns), "validate_fraction": 1.0})
    data = data.model_copy(update={"segments": data.validation}) if validation.on_segments else data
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
    try:
        sources = [Source.of(file, role) for file in find_files(patterns)]
    except InputError as refusal:
        raise InputError(f"{side}.input_path: {refusal}") from None
    sources = with_parts(sources, config.data.records, workdir, Contents(workdir))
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
    Journal(workdir, f"garden-{snapshot.key}").keep(
        "snapshot", snapshot.model_copy(update={"config": _readable(config)})
    )
    return snapshot


def _readable(config: Config) -> Config:
    """What `clean` needs of the config, which is what names the parts."""
    return Config(data=DataConfig(train=("garden",), records=config.data.records))
