"""What `filmgate garden` makes of its config files and overrides."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.config import documents
from filmgate.config.garden.keys import PRECISION, TRAIN, VALIDATION
from filmgate.config.garden.settings import GardenSettings
from filmgate.config.garden.translation import input_paths, translate, validation_videos
from filmgate.config.loading import Layer, checked, merge, parse_override, split_garden, split_overrides
from filmgate.config.schema import Config

_ONLY_FOR_RUN = (
    "registry",
    "gate",
    "cluster",
    "data.train",
    "data.validate",
    "data.test",
    "data.segments",
    "data.validate_fraction",
    "data.test_fraction",
    "train.epochs",
    "train.steps_per_epoch",
    "train.patience",
    "train.validation_videos",
    "train.workers",
    "train.warm_start",
    "train.segment_epochs",
    "train.segment_learning_rate",
)
"""Settings of ours that have no effect on `filmgate garden`."""


class Mode(StrEnum):
    """The Garden's `--mode`."""

    TRAIN = auto()
    EVAL = auto()
    TRAIN_AND_EVAL = auto()
    TRAIN_AND_POST_EVAL = auto()
    CONTINUOUS_EVAL = auto()

    @property
    def trains(self) -> bool:
        """Whether the mode reads the training files."""
        return self not in (Mode.EVAL, Mode.CONTINUOUS_EVAL)

    @property
    def evaluates(self) -> bool:
        """Whether the mode reads the validation files."""
        return self != Mode.TRAIN


@dataclass(frozen=True)
class BestCheckpoint:
    """Where in `--model_dir` the best checkpoint is kept, by which metric, and whether higher is better."""

    folder: str
    metric: str
    higher: bool


@dataclass(frozen=True)
class Validation:
    """What to evaluate on and how often, in steps, and what to keep of the results."""

    patterns: list[str]
    on_segments: bool
    most_videos: int | None
    top_k: int
    interval: int
    summary_folder: str
    best: BestCheckpoint | None
    timeout: float | None
    """How long to wait for a new checkpoint."""


@dataclass(frozen=True)
class Experiment:
    """Our config, and those of the Garden's settings that it has no place for."""

    config: Config
    validation: Validation
    checkpoint_interval: int
    max_to_keep: int | None
    init_checkpoint: str | None
    most_gpus: int | None
    workers: tuple[str, ...]
    worker_index: int


def load_experiment(files: Sequence[str], overrides: Sequence[str], mode: Mode) -> Experiment:
    """Reads and checks config files and `--params_override` texts, and warns of settings that have no effect.

    Later files win over earlier ones, and overrides over them all.
    """
    layers = [Layer.of_file(file) for file in files]
    for text in overrides:
        layers += _layers(text)
    garden, own = split_garden(layers)
    _drop_settings_of_run(own, garden)

    train_files = input_paths(garden, TRAIN, mode.trains)
    validation = _validation(garden, mode.evaluates)
    settings = translate(garden)
    # Nothing is carved out of the training files. A mode that does not train never reads them.
    settings["data"] |= {"train": train_files or validation.patterns, "validate_fraction": 0, "test_fraction": 0}
    init_checkpoint = garden["task.init_checkpoint"]
    workers = _workers(garden)
    experiment = Experiment(
        config=checked(merge(settings, own), "config"),
        validation=validation,
        checkpoint_interval=garden["trainer.checkpoint_interval"],
        max_to_keep=garden["trainer.max_to_keep"],
        init_checkpoint=storage.resolve(init_checkpoint) if init_checkpoint else None,
        most_gpus=_most_gpus(garden),
        workers=workers,
        worker_index=garden["runtime.task_index"] if workers else 0,
    )
    garden.report()
    return experiment


def _drop_settings_of_run(own: dict[str, Any], garden: GardenSettings) -> None:
    """Removes from `own` what is only for `filmgate run`, and adds it to the warning."""
    for key in _ONLY_FOR_RUN:
        section_name, _, name = key.rpartition(".")
        section = own.get(section_name) if section_name else own
        if isinstance(section, dict) and section.pop(name, None) is not None:
            garden.ignore(key, "only for `filmgate run`")


def _layers(text: str) -> list[Layer]:
    """The settings in one override, which is `a.b=1,c=2`, or YAML, or the name of a file."""
    source = "--params_override"
    if re.match(r"\s*[\w.]+\s*=", text):
        overrides = split_overrides(text.strip().rstrip(","))
        return [Layer(parse_override(override), source) for override in overrides]
    document = documents.parse(text, source)
    if document is None:
        return []
    if isinstance(document, str):
        return [Layer.of_file(text)]
    return [Layer(document, source)]


def _validation(garden: GardenSettings, required: bool) -> Validation:
    best = None
    folder = garden["trainer.best_checkpoint_export_subdir"]
    if folder:
        metric = garden["trainer.best_checkpoint_eval_metric"]
        if not metric:
            raise InputError(
                "trainer.best_checkpoint_export_subdir needs trainer.best_checkpoint_eval_metric, such as gap"
            )
        best = BestCheckpoint(folder, metric, garden["trainer.best_checkpoint_metric_comp"] == "higher")
    return Validation(
        patterns=input_paths(garden, VALIDATION, required),
        on_segments=garden[f"{VALIDATION}.segment_labels"],
        most_videos=validation_videos(garden),
        top_k=garden[f"{PRECISION}.top_k"],
        interval=garden["trainer.validation_interval"],
        summary_folder=garden["trainer.validation_summary_subdir"],
        best=best,
        timeout=garden["trainer.continuous_eval_timeout"],
    )


def _most_gpus(garden: GardenSettings) -> int | None:
    count = garden["runtime.num_gpus"]
    if garden["runtime.distribution_strategy"] in ("one_device", "off"):
        return 0 if count == 0 else 1
    return count


def _workers(garden: GardenSettings) -> tuple[str, ...]:
    """The `host:port` of each worker. Empty unless there are several."""
    if garden["runtime.distribution_strategy"] != "multi_worker_mirrored":
        return ()
    listed = (garden["runtime.worker_hosts"] or "").split(",")
    hosts = tuple(host.strip() for host in listed if host.strip())
    if len(hosts) <= 1:
        return ()
    index = garden["runtime.task_index"]
    if not 0 <= index < len(hosts):
        raise InputError(f"runtime.task_index must say which of the {len(hosts)} worker_hosts this is; got {index}")
    return hosts
