"""What `filmgate garden` makes of its config files and overrides."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.config import documents
from filmgate.config.garden.keys import PRECISION, TRAIN, VALIDATION
from filmgate.config.garden.settings import Settings
from filmgate.config.garden.translation import input_paths, translate, validation_videos
from filmgate.config.loading import Layer, checked, merge, parse_override, split_garden, split_overrides
from filmgate.config.schema import Config

_FOR_RUN = {
    "": "registry gate cluster",
    "data": "train validate test segments validate_fraction test_fraction",
    "train": "epochs steps_per_epoch patience validation_videos workers warm_start "
    "segment_epochs segment_learning_rate",
}


class Mode(StrEnum):
    TRAIN = auto()
    EVAL = auto()
    TRAIN_AND_EVAL = auto()
    TRAIN_AND_POST_EVAL = auto()
    CONTINUOUS_EVAL = auto()

    @property
    def trains(self) -> bool:
        return self not in (Mode.EVAL, Mode.CONTINUOUS_EVAL)

    @property
    def evaluates(self) -> bool:
        return self != Mode.TRAIN


@dataclass(frozen=True)
class BestCheckpoint:
    folder: str
    metric: str
    higher: bool


@dataclass(frozen=True)
class Validation:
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
    """Later files win over earlier ones, and overrides over them all."""
    garden, own = split_garden([*map(Layer.of_file, files), *(layer for text in overrides for layer in _layers(text))])
    for section, names in _FOR_RUN.items():
        holder = own.get(section) if section else own
        for name in names.split():
            if isinstance(holder, dict) and holder.pop(name, None) is not None:
                garden.ignore(f"{section}.{name}".lstrip("."), "only for `filmgate run`")

    train_files, validation = input_paths(garden, TRAIN, mode.trains), _validation(garden, mode.evaluates)
    settings = translate(garden)
    # Nothing is carved out of the training files. A mode that does not train never reads them.
    settings["data"] |= {"train": train_files or validation.patterns, "validate_fraction": 0, "test_fraction": 0}
    start, workers = garden["task.init_checkpoint"], _workers(garden)
    experiment = Experiment(
        config=checked(merge(settings, own), "config"),
        validation=validation,
        checkpoint_interval=garden["trainer.checkpoint_interval"],
        max_to_keep=garden["trainer.max_to_keep"],
        init_checkpoint=storage.resolve(start) if start else None,
        most_gpus=_most_gpus(garden),
        workers=workers,
        worker_index=garden["runtime.task_index"] if workers else 0,
    )
    garden.report()
    return experiment


def _layers(text: str) -> Iterator[Layer]:
    """An override is `a.b=1,c=2`, or YAML, or the name of a file."""
    source = "--params_override"
    if re.match(r"\s*[\w.]+\s*=", text):
        yield from (Layer(parse_override(each), source) for each in split_overrides(text.strip().rstrip(",")))
    elif isinstance(document := documents.parse(text, source), str):
        yield Layer.of_file(text)
    elif document is not None:
        yield Layer(document, source)


def _validation(garden: Settings, required: bool) -> Validation:
    best = None
    if folder := garden["trainer.best_checkpoint_export_subdir"]:
        if not (metric := garden["trainer.best_checkpoint_eval_metric"]):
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


def _most_gpus(garden: Settings) -> int | None:
    count = garden["runtime.num_gpus"]
    if garden["runtime.distribution_strategy"] in ("one_device", "off"):
        return 0 if count == 0 else 1
    return count


def _workers(garden: Settings) -> tuple[str, ...]:
    if garden["runtime.distribution_strategy"] != "multi_worker_mirrored":
        return ()
    hosts = tuple(filter(None, map(str.strip, (garden["runtime.worker_hosts"] or "").split(","))))
    if len(hosts) > 1 and not 0 <= (index := garden["runtime.task_index"]) < len(hosts):
        raise InputError(f"runtime.task_index must say which of the {len(hosts)} worker_hosts this is; got {index}")
    return hosts if len(hosts) > 1 else ()
