"""The Garden's data, model and training settings as sections of our config."""

import math
from itertools import pairwise, zip_longest
from typing import Any

from filmgate.base.errors import InputError
from filmgate.config.garden.keys import DBOF, FLAT_FRAMES, HEAD, NORM, OPTIMIZER, RATE, TRAIN, VALIDATION, WARMUP
from filmgate.config.garden.settings import GardenSettings

_PASSES = 100
_DEFAULT_STEPS = 379_700


def translate(garden: GardenSettings) -> dict[str, Any]:
    """The `data`, `model` and `train` sections of our config, but for the input files, which depend on the command."""
    classes = _on_both_sides(garden, "num_classes")
    return {
        "data": {"num_classes": classes, "records": _records(garden)},
        "model": _backbone(garden) | _sampling(garden) | _head(garden),
        "train": _training(garden, classes) | _engine(garden),
    }


def for_pipeline(garden: GardenSettings, own: dict[str, Any]) -> dict[str, Any]:
    """The settings of `filmgate run`, where the Garden's validation files are what the gate judges on.

    `own` has the sections of our config that were given beside the Garden's, and that will be laid over these.
    """
    settings = translate(garden)
    train = input_paths(garden, TRAIN, required=not _has(own, "data", "train"))
    held_out = input_paths(garden, VALIDATION, required=False)
    if held_out == train:
        garden.ignore(f"{VALIDATION}.input_path", "these are the training files, so a test split is carved out of them")
        held_out = []
    settings["data"] |= {"train": train, "test": held_out}
    if "trainer.validation_interval" in garden:
        settings["train"]["steps_per_epoch"] = garden["trainer.validation_interval"]
    if _has(own, "train", "epochs"):
        del settings["train"]["steps"]
        garden.ignore("trainer.train_steps", "train.epochs takes its place")
    settings["gate"] = {"metric": "segment_gap"} if garden[f"{VALIDATION}.segment_labels"] else {}
    videos = validation_videos(garden)
    if videos:
        settings["gate"]["max_videos"] = videos
    if garden["task.init_checkpoint"]:
        raise InputError(
            "task.init_checkpoint is for `filmgate garden`: `filmgate run` does not start from a checkpoint"
        )
    return settings


def input_paths(garden: GardenSettings, side: str, required: bool) -> list[str]:
    """The file patterns of a side, which is `TRAIN` or `VALIDATION`."""
    patterns = garden[f"{side}.input_path"]
    if required and not patterns:
        raise InputError(f"{side}.input_path is required: the Garden's default, all of YouTube-8M, is not assumed")
    return list(patterns)


def validation_videos(garden: GardenSettings) -> int | None:
    """How many videos to evaluate on, or None for all of them."""
    steps = garden["trainer.validation_steps"]
    if steps == 0:
        raise InputError("trainer.validation_steps: expected a positive number, or -1 for every video; got 0")
    return steps * garden[f"{VALIDATION}.global_batch_size"] if steps > 0 else None


def _has(own: dict[str, Any], section: str, name: str) -> bool:
    return isinstance(own.get(section), dict) and bool(own[section].get(name))


def _on_both_sides(garden: GardenSettings, name: str) -> Any:
    """A data setting that training and validation share. Either may give it."""
    train_key = f"{TRAIN}.{name}"
    validation_key = f"{VALIDATION}.{name}"
    if validation_key not in garden:
        return garden[train_key]
    if train_key in garden and garden[train_key] != garden[validation_key]:
        raise InputError(
            f"{train_key} and {validation_key} must be the same, got {garden[train_key]} and {garden[validation_key]}"
        )
    return garden[validation_key]


def _records(garden: GardenSettings) -> dict[str, Any]:
    sizes = _on_both_sides(garden, "feature_sizes")
    sources = _on_both_sides(garden, "feature_sources")
    dtypes = _on_both_sides(garden, "feature_dtypes")
    from_bytes = _on_both_sides(garden, "feature_from_bytes")
    names = _on_both_sides(garden, "feature_names")
    if sizes and not names:
        names = ("rgb", "audio")
    if sizes and len(sizes) != len(names):
        raise InputError(f"feature_sizes must give one size for each of {list(names)}, got {list(sizes)}")
    if "context" in sources:
        raise InputError(
            "feature_sources: 'context' is not supported, since DBoF pools frames. "
            "For video-level records, use `filmgate run` with a config of its own."
        )
    for dtype, is_bytes in zip_longest(dtypes, from_bytes):  # where one list is short, its default holds
        _check_dtype(dtype or "uint8", is_bytes is not False)
    features = dict(zip(names, sizes, strict=True)) if sizes else dict.fromkeys(names)
    return {"features": features, "label_key": _on_both_sides(garden, "label_field")}


def _check_dtype(dtype: str, from_bytes: bool) -> None:
    supported = "uint8" if from_bytes else "float32"
    if dtype != supported:
        raise InputError(
            f"feature_dtypes: {dtype!r} with feature_from_bytes {str(from_bytes).lower()} is not supported, "
            "since a frame is either uint8 bytes or a list of float32"
        )


def _backbone(garden: GardenSettings) -> dict[str, Any]:
    gated = garden[f"{DBOF}.use_context_gate_cluster_layer"]
    bottleneck = garden[f"{DBOF}.context_gate_cluster_bottleneck_size"] if gated else 0
    return {
        "type": garden["task.model.backbone.type"],
        "normalize": "l2",
        "clusters": garden[f"{DBOF}.cluster_size"],
        "hidden": garden[f"{DBOF}.hidden_size"],
        "pooling": garden[f"{DBOF}.pooling_method"],
        "cluster_gate": gated,
        "cluster_gate_bottleneck": bottleneck if bottleneck > 1 else 0,
        "activation": garden[f"{NORM}.activation"],
        "batch_norm": garden[f"{DBOF}.add_batch_norm"],
        "norm_momentum": garden[f"{NORM}.norm_momentum"],
        "norm_epsilon": garden[f"{NORM}.norm_epsilon"],
        # Left unset, these would be chosen from the data.
        "exclusive": False,
        "layer_norm": False,
        "input_dropout": 0,
        "pooled_dropout": 0,
        "dropout": 0,
    }


def _sampling(garden: GardenSettings) -> dict[str, Any]:
    key = f"{TRAIN}.num_sample_frames"
    frames = FLAT_FRAMES if garden.is_flat and key not in garden else garden[key]
    if frames is None:
        return {"frames": garden[f"{TRAIN}.max_frames"], "sampling": "run"}
    garden.ignore(f"{TRAIN}.max_frames", "frames are sampled from the whole video")
    return {"frames": frames, "sampling": "random" if garden[f"{TRAIN}.sample_random_frames"] else "run"}


def _head(garden: GardenSettings) -> dict[str, Any]:
    if garden[f"{HEAD}.type"] == "logistic":
        return {"head": "logistic", "hidden_gate": False, "output_gate": False}
    return {
        "head": "moe",
        "experts": garden[f"{HEAD}.moe.num_mixtures"],
        "hidden_gate": garden[f"{HEAD}.moe.use_input_context_gate"],
        "output_gate": garden[f"{HEAD}.moe.use_output_context_gate"],
    }


def _training(garden: GardenSettings, classes: int) -> dict[str, Any]:
    """The Garden's loss is a mean over the classes and ours a sum, so our gradients are `classes` times theirs."""
    batch_size = garden[f"{TRAIN}.global_batch_size"]
    clip_norm = garden["task.gradient_clip_norm"]
    steps = _steps(garden, batch_size)
    kind = garden[f"{OPTIMIZER}.type"]
    if kind == "adam":
        rate_scale = 1.0
        optimizer = {
            "momentum": garden[f"{OPTIMIZER}.adam.beta_1"],
            "adam_beta_2": garden[f"{OPTIMIZER}.adam.beta_2"],
            "adam_epsilon": garden[f"{OPTIMIZER}.adam.epsilon"] * classes,
        }
    else:
        rate_scale = 1 / classes
        optimizer = {"momentum": garden[f"{OPTIMIZER}.sgd.momentum"]}
    rate, decay = _decay(garden, steps)
    return optimizer | {
        "steps": steps,
        "batch_size": batch_size,
        "seed": garden[f"{TRAIN}.seed"] or 0,
        "optimizer": kind,
        "learning_rate": rate * rate_scale,
        "schedule": decay | _warmup(garden, rate_scale),
        "l2": (garden["task.losses.l2_weight_decay"] or 0) * classes,
        "clip_norm": clip_norm * classes if clip_norm > 0 else None,
        "label_smoothing": garden["task.losses.label_smoothing"],
        "ema": 0,
    }


def _steps(garden: GardenSettings, batch_size: int) -> int:
    steps = garden["trainer.train_steps"]
    if steps:
        garden.ignore(f"{TRAIN}.num_examples", "trainer.train_steps gives the length of the run")
        return steps
    examples = garden[f"{TRAIN}.num_examples"]
    if examples > 0:
        return _PASSES * max(1, examples // batch_size)
    return _DEFAULT_STEPS


def _warmup(garden: GardenSettings, rate_scale: float) -> dict[str, Any]:
    if not garden[f"{WARMUP}.type"]:
        return {"warmup_steps": 0, "warmup_from": 0}
    return {
        "warmup_steps": garden[f"{WARMUP}.linear.warmup_steps"],
        "warmup_from": garden[f"{WARMUP}.linear.warmup_learning_rate"] * rate_scale,
    }


def _decay(garden: GardenSettings, steps: int) -> tuple[float, dict[str, Any]]:
    """The first learning rate, and the settings of our schedule that say how it falls."""
    kind = garden[f"{RATE}.type"]
    section = f"{RATE}.{kind}"
    if kind == "constant":
        return garden[f"{section}.learning_rate"], {"decay": "constant"}
    offset = garden[f"{section}.offset"]
    if kind == "stepwise":
        return _stepwise(garden[f"{section}.values"], garden[f"{section}.boundaries"], offset)
    rate = garden[f"{section}.initial_learning_rate"]
    period = garden[f"{section}.decay_steps"]
    if kind == "exponential":
        decay_rate = garden[f"{section}.decay_rate"]
        return rate, {"decay": "exponential", "decay_rate": decay_rate, "decay_steps": period, "decay_offset": offset}
    if rate is None or period != steps - offset:
        raise InputError(
            f"{section} needs initial_learning_rate, and decay_steps of {steps - offset}: "
            "cosine decay reaches zero at trainer.train_steps"
        )
    return rate, {"decay": "cosine"}


def _stepwise(values: tuple[float, ...], boundaries: tuple[int, ...], offset: int) -> tuple[float, dict[str, Any]]:
    ratios = [later / earlier for earlier, later in pairwise(values)]
    if not boundaries or len(ratios) != len(boundaries):
        raise InputError(f"{RATE}.stepwise needs boundaries, and one more of values than of boundaries")
    if ratios[0] > 1 or not all(math.isclose(ratio, ratios[0], rel_tol=1e-3) for ratio in ratios):
        raise InputError(f"{RATE}.stepwise.values must fall by the same factor at each boundary, got {list(values)}")
    # In the Garden, a boundary is the last step of the old rate.
    edges = [boundary + offset + 1 for boundary in boundaries]
    return values[0], {"decay": "piecewise", "decay_rate": ratios[0], "boundaries": edges}


def _engine(garden: GardenSettings) -> dict[str, Any]:
    mode_by_xla = {None: "auto", True: "xla", False: "graph"}
    return {
        "precision": garden["runtime.mixed_precision_dtype"] or "float32",
        "mode": "eager" if garden["runtime.run_eagerly"] else mode_by_xla[garden["runtime.enable_xla"]],
    }
