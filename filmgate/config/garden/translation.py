"""The Garden's data, model and training settings as sections of our config."""

import math
from itertools import pairwise, zip_longest
from typing import Any

from filmgate.config.garden.keys import DBOF, FLAT_FRAMES, HEAD, NORM, OPTIMIZER, RATE, TRAIN, VALIDATION, WARMUP
from filmgate.config.garden.settings import Settings
from filmgate.runtime import InputError

_PASSES = 100
_DEFAULT_STEPS = 379_700


def translate(garden: Settings) -> dict[str, Any]:
    """All but the input files, whose roles depend on the command."""
    classes = _on_both_sides(garden, "num_classes")
    return {
        "data": {"num_classes": classes, "records": _records(garden)},
        "model": _backbone(garden) | _sampling(garden) | _head(garden),
        "train": _training(garden, classes) | _engine(garden),
    }


def for_pipeline(garden: Settings, own: dict[str, Any]) -> dict[str, Any]:
    """The settings of `filmgate run`, where the Garden's validation files are what the gate judges on.

    `own` has the sections of our config that were given beside the Garden's, and that will be laid over these.
    """
    settings = translate(garden)
    train = input_paths(garden, TRAIN, required=not _has(own, "data", "train"))
    held_out = input_paths(garden, VALIDATION, required=False)
    if held_out == train:
        garden.ignore(f"{VALIDATION}.input_path", "these are the training files, so a test split is carved out of them")
    settings["data"] |= {"train": train, "test": [] if held_out == train else held_out}
    if "trainer.validation_interval" in garden:
        settings["train"]["steps_per_epoch"] = garden["trainer.validation_interval"]
    if _has(own, "train", "epochs"):
        del settings["train"]["steps"]
        garden.ignore("trainer.train_steps", "train.epochs takes its place")
    settings["gate"] = {"metric": "segment_gap"} if garden[f"{VALIDATION}.segment_labels"] else {}
    if videos := validation_videos(garden):
        settings["gate"]["max_videos"] = videos
    if garden["task.init_checkpoint"]:
        raise InputError(
            "task.init_checkpoint is for `filmgate garden`: `filmgate run` does not start from a checkpoint"
        )
    return settings


def input_paths(garden: Settings, side: str, required: bool) -> list[str]:
    if not (patterns := garden[f"{side}.input_path"]) and required:
        raise InputError(f"{side}.input_path is required: the Garden's default, all of YouTube-8M, is not assumed")
    return list(patterns)


def validation_videos(garden: Settings) -> int | None:
    """How many videos to evaluate on, or None for all of them."""
    if (steps := garden["trainer.validation_steps"]) == 0:
        raise InputError("trainer.validation_steps: expected a positive number, or -1 for every video; got 0")
    return steps * garden[f"{VALIDATION}.global_batch_size"] if steps > 0 else None


def _has(own: dict[str, Any], section: str, name: str) -> bool:
    return isinstance(own.get(section), dict) and bool(own[section].get(name))


def _on_both_sides(garden: Settings, name: str) -> Any:
    """A data setting that training and validation share. Either may give it."""
    keys = [key for key in (f"{TRAIN}.{name}", f"{VALIDATION}.{name}") if key in garden] or [f"{TRAIN}.{name}"]
    first, last = garden[keys[0]], garden[keys[-1]]
    if first != last:
        raise InputError(f"{' and '.join(keys)} must be the same, got {first} and {last}")
    return first


def _records(garden: Settings) -> dict[str, Any]:
    lists = {name: _on_both_sides(garden, f"feature_{name}") for name in ("sizes", "sources", "dtypes", "from_bytes")}
    names = _on_both_sides(garden, "feature_names") or (("rgb", "audio") if lists["sizes"] else ())
    if lists["sizes"] and len(lists["sizes"]) != len(names):
        raise InputError(f"feature_sizes must give one size for each of {list(names)}, got {list(lists['sizes'])}")
    if "context" in lists["sources"]:
        raise InputError(
            "feature_sources: 'context' is not supported, since DBoF pools frames. "
            "For video-level records, use `filmgate run` with a config of its own."
        )
    for dtype, from_bytes in zip_longest(lists["dtypes"], lists["from_bytes"]):
        dtype, from_bytes = dtype or "uint8", from_bytes is not False
        if dtype != ("uint8" if from_bytes else "float32"):
            raise InputError(
                f"feature_dtypes: {dtype!r} with feature_from_bytes {str(from_bytes).lower()} is not supported, "
                "since a frame is either uint8 bytes or a list of float32"
            )
    features = dict(zip(names, lists["sizes"] or [None] * len(names), strict=True))
    return {"features": features, "label_key": _on_both_sides(garden, "label_field")}


def _backbone(garden: Settings) -> dict[str, Any]:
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
        "layer_norm": False,
        **dict.fromkeys(("input_dropout", "pooled_dropout", "dropout"), 0),
    }


def _sampling(garden: Settings) -> dict[str, Any]:
    key = f"{TRAIN}.num_sample_frames"
    frames = FLAT_FRAMES if garden.is_flat and key not in garden else garden[key]
    if frames is None:
        return {"frames": garden[f"{TRAIN}.max_frames"], "sampling": "run"}
    garden.ignore(f"{TRAIN}.max_frames", "frames are sampled from the whole video")
    return {"frames": frames, "sampling": "random" if garden[f"{TRAIN}.sample_random_frames"] else "run"}


def _head(garden: Settings) -> dict[str, Any]:
    if garden[f"{HEAD}.type"] == "logistic":
        return {"head": "logistic", "hidden_gate": False, "output_gate": False}
    return {
        "head": "moe",
        "experts": garden[f"{HEAD}.moe.num_mixtures"],
        "hidden_gate": garden[f"{HEAD}.moe.use_input_context_gate"],
        "output_gate": garden[f"{HEAD}.moe.use_output_context_gate"],
    }


def _training(garden: Settings, classes: int) -> dict[str, Any]:
    """The Garden's loss is a mean over the classes and ours a sum, so our gradients are `classes` times theirs."""
    batch_size, clip_norm = garden[f"{TRAIN}.global_batch_size"], garden["task.gradient_clip_norm"]
    if not (steps := garden["trainer.train_steps"]):
        examples = garden[f"{TRAIN}.num_examples"]
        steps = _PASSES * max(1, examples // batch_size) if examples > 0 else _DEFAULT_STEPS
    else:
        garden.ignore(f"{TRAIN}.num_examples", "trainer.train_steps gives the length of the run")
    if (kind := garden[f"{OPTIMIZER}.type"]) == "adam":
        rate_scale = 1.0
        optimizer = {
            "momentum": garden[f"{OPTIMIZER}.adam.beta_1"],
            "adam_beta_2": garden[f"{OPTIMIZER}.adam.beta_2"],
            "adam_epsilon": garden[f"{OPTIMIZER}.adam.epsilon"] * classes,
        }
    else:
        rate_scale, optimizer = 1 / classes, {"momentum": garden[f"{OPTIMIZER}.sgd.momentum"]}
    rate, decay = _decay(garden, steps)
    warm = garden[f"{WARMUP}.type"]
    warmup = {
        "warmup_steps": garden[f"{WARMUP}.linear.warmup_steps"] if warm else 0,
        "warmup_from": garden[f"{WARMUP}.linear.warmup_learning_rate"] * rate_scale if warm else 0,
    }
    return optimizer | {
        "steps": steps,
        "batch_size": batch_size,
        "seed": garden[f"{TRAIN}.seed"] or 0,
        "optimizer": kind,
        "learning_rate": rate * rate_scale,
        "schedule": decay | warmup,
        "l2": (garden["task.losses.l2_weight_decay"] or 0) * classes,
        "clip_norm": clip_norm * classes if clip_norm > 0 else None,
        "label_smoothing": garden["task.losses.label_smoothing"],
        "ema": 0,
    }


def _decay(garden: Settings, steps: int) -> tuple[float, dict[str, Any]]:
    """The first learning rate, and how it falls."""
    kind = garden[f"{RATE}.type"]
    at = f"{RATE}.{kind}"
    if kind == "constant":
        return garden[f"{at}.learning_rate"], {"decay": "constant"}
    if kind == "stepwise":
        return _stepwise(garden[f"{at}.values"], garden[f"{at}.boundaries"], garden[f"{at}.offset"])
    rate, period, offset = (garden[f"{at}.{name}"] for name in ("initial_learning_rate", "decay_steps", "offset"))
    if kind == "exponential":
        falling = {"decay_rate": garden[f"{at}.decay_rate"], "decay_steps": period, "decay_offset": offset}
        return rate, {"decay": "exponential"} | falling
    if rate is None or period != steps - offset:
        raise InputError(
            f"{at} needs initial_learning_rate, and decay_steps of {steps - offset}: "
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


def _engine(garden: Settings) -> dict[str, Any]:
    modes = {None: "auto", True: "xla", False: "graph"}
    return {
        "precision": garden["runtime.mixed_precision_dtype"] or "float32",
        "mode": "eager" if garden["runtime.run_eagerly"] else modes[garden["runtime.enable_xla"]],
    }
