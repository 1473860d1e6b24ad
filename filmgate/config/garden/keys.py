"""Every key of the Garden's config: those that take effect, those that have none, and those that are refused."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from filmgate.config.data import YT8M_CLASSES
from filmgate.config.model import Activation
from filmgate.config.section import OneOrMore, Share

SECTIONS = ("task", "trainer", "runtime")
TRAIN = "task.train_data"
VALIDATION = "task.validation_data"
DBOF = "task.model.backbone.dbof"
HEAD = "task.model.head"
NORM = "task.model.norm_activation"
PRECISION = "task.evaluation.average_precision"
OPTIMIZER = "trainer.optimizer_config.optimizer"
RATE = "trainer.optimizer_config.learning_rate"
WARMUP = "trainer.optimizer_config.warmup"

_ResultName = Literal["gap", "map", "avg_hit_at_one", "avg_perr", "model_loss", "total_loss", "validation_loss"]


class Key(NamedTuple):
    """A key that takes effect: the type that its value must have, and the Garden's default."""

    kind: Any
    default: Any = None


def _under(prefix: str, **keys: Any) -> dict[str, Any]:
    """The entries, each by its dotted key under `prefix`."""
    return {f"{prefix}.{name}": value for name, value in keys.items()}


def _in_data(**keys: Any) -> dict[str, Any]:
    """The entries, under both the training data and the validation data."""
    return _under(TRAIN, **keys) | _under(VALIDATION, **keys)


def _names(prefixes: str | tuple[str, ...], names: str) -> list[str]:
    """The dotted key of each of the space-separated names, under each prefix."""
    if isinstance(prefixes, str):
        prefixes = (prefixes,)
    return [f"{prefix}.{name}" for prefix in prefixes for name in names.split()]


def _list(item: Any) -> Any:
    return Annotated[tuple[item, ...], OneOrMore]


def _with_aliases(kind: Any, spellings: dict[Any, str]) -> Any:
    """The type `kind`, which also takes other spellings of its values."""
    return Annotated[kind, BeforeValidator(lambda value: spellings.get(str(value), value))]


_Strategy = Literal["mirrored", "multi_worker_mirrored", "one_device", "off"]
_CountOrMinusOne = Annotated[int, Field(ge=-1)]

SETTINGS: dict[str, Key] = {
    "task.model.backbone.type": Key(Literal["dbof"], "dbof"),
    **_under(
        DBOF,
        cluster_size=Key(PositiveInt, 3000),
        hidden_size=Key(PositiveInt, 2000),
        add_batch_norm=Key(bool, True),
        pooling_method=Key(Literal["average", "max", "swap"], "average"),
        use_context_gate_cluster_layer=Key(bool, False),
        context_gate_cluster_bottleneck_size=Key(NonNegativeInt, 0),
    ),
    f"{HEAD}.type": Key(
        _with_aliases(Literal["moe", "logistic"], {"MoeModel": "moe", "LogisticModel": "logistic"}), "moe"
    ),
    **_under(
        f"{HEAD}.moe",
        num_mixtures=Key(PositiveInt, 5),
        use_input_context_gate=Key(bool, False),
        use_output_context_gate=Key(bool, False),
    ),
    **_under(
        NORM,
        activation=Key(_with_aliases(Activation, {"swish": "silu", "identity": "linear"}), "relu"),
        norm_momentum=Key(Share, 0.99),
        norm_epsilon=Key(PositiveFloat, 1e-3),
    ),
    **_in_data(
        input_path=Key(_list(str), ()),
        feature_names=Key(_list(str), ()),
        feature_sizes=Key(_list(PositiveInt), ()),
        feature_sources=Key(_list(Literal["feature", "context"]), ()),
        feature_dtypes=Key(_list(str), ()),
        feature_from_bytes=Key(_list(bool), ()),
        label_field=Key(str, "labels"),
        num_classes=Key(PositiveInt, YT8M_CLASSES),
    ),
    **_under(
        TRAIN,
        global_batch_size=Key(PositiveInt, 1024),
        num_examples=Key(_CountOrMinusOne, -1),
        max_frames=Key(PositiveInt, 300),
        num_sample_frames=Key(PositiveInt | None, 300),
        sample_random_frames=Key(bool, True),
        seed=Key(NonNegativeInt | None),
    ),
    **_under(VALIDATION, global_batch_size=Key(PositiveInt, 6400), segment_labels=Key(bool, False)),
    **_under("task.losses", label_smoothing=Key(Share, 0), l2_weight_decay=Key(NonNegativeFloat | None, 1e-5)),
    **_under("task", gradient_clip_norm=Key(float, 1.0), init_checkpoint=Key(str | None)),
    f"{PRECISION}.top_k": Key(PositiveInt, 20),
    **_under(
        "trainer",
        train_steps=Key(PositiveInt),
        validation_steps=Key(_CountOrMinusOne, -1),
        checkpoint_interval=Key(PositiveInt, 500),
        validation_interval=Key(PositiveInt, 500),
        max_to_keep=Key(PositiveInt | None, 5),
        continuous_eval_timeout=Key(NonNegativeFloat | None, 3600),
        best_checkpoint_export_subdir=Key(str, ""),
        best_checkpoint_eval_metric=Key(Literal[_ResultName, ""], ""),
        best_checkpoint_metric_comp=Key(Literal["higher", "lower"], "higher"),
        validation_summary_subdir=Key(str, "validation"),
    ),
    f"{OPTIMIZER}.type": Key(Literal["adam", "sgd"], "adam"),
    **_under(f"{OPTIMIZER}.adam", beta_1=Key(Share, 0.9), beta_2=Key(Share, 0.999), epsilon=Key(PositiveFloat, 1e-7)),
    f"{OPTIMIZER}.sgd.momentum": Key(Share, 0),
    f"{RATE}.type": Key(Literal["exponential", "constant", "stepwise", "cosine"], "exponential"),
    **_under(
        f"{RATE}.exponential",
        initial_learning_rate=Key(PositiveFloat, 2e-4),
        decay_rate=Key(Annotated[float, Field(gt=0, le=1)], 0.95),
        decay_steps=Key(PositiveInt, 5695),
        offset=Key(NonNegativeInt, 500),
    ),
    f"{RATE}.constant.learning_rate": Key(PositiveFloat, 0.1),
    **_under(
        f"{RATE}.stepwise",
        boundaries=Key(_list(NonNegativeInt), ()),
        values=Key(_list(PositiveFloat), ()),
        offset=Key(NonNegativeInt, 0),
    ),
    **_under(
        f"{RATE}.cosine",
        initial_learning_rate=Key(PositiveFloat),
        decay_steps=Key(PositiveInt),
        offset=Key(NonNegativeInt, 0),
    ),
    f"{WARMUP}.type": Key(Literal["linear", None], "linear"),
    **_under(f"{WARMUP}.linear", warmup_steps=Key(NonNegativeInt, 500), warmup_learning_rate=Key(NonNegativeFloat, 0)),
    **_under(
        "runtime",
        mixed_precision_dtype=Key(Literal["bfloat16", "float32", None], "auto"),
        enable_xla=Key(bool),
        run_eagerly=Key(bool, False),
        # YAML reads a bare `off` as false.
        distribution_strategy=Key(_with_aliases(_Strategy, {"False": "off"}), "mirrored"),
        num_gpus=Key(NonNegativeInt),
        worker_hosts=Key(str | None),
        task_index=Key(_CountOrMinusOne, -1),
    ),
}
"""The keys that take effect, wherever the translation reads them."""

FLAT_FRAMES = 30
"""How many frames the Garden's older layout samples by default."""
FLAT: dict[str, str] = {
    **{f"task.model.{key.rpartition('.')[2]}": key for key in SETTINGS if key.startswith(DBOF)},
    **{f"task.model.agg_model.{key.rpartition('.')[2]}": key for key in SETTINGS if key.startswith(f"{HEAD}.moe")},
    "task.model.activation": f"{NORM}.activation",
    "task.model.yt8m_agg_classifier_model": f"{HEAD}.type",
    "task.model.agg_classifier_model": f"{HEAD}.type",
    "task.model.sample_random_frames": f"{TRAIN}.sample_random_frames",
    f"{TRAIN}.num_frames": f"{TRAIN}.num_sample_frames",
    "task.model.iterations": f"{TRAIN}.num_sample_frames",
    f"{TRAIN}.random_seed": f"{TRAIN}.seed",
    "task.top_k": f"{PRECISION}.top_k",
}
"""The older layout's keys, with today's name of each. Of two in one file with the same name, the lower one wins."""

_DATA = (TRAIN, VALIDATION)
_IGNORED = {
    "the Garden's results do not depend on them either": [
        *_names(_DATA, "name split temporal_stride num_devices include_video_id"),
        *_names("task", "name allow_image_summary model.is_training"),
        *_names("task.model", "head.moe.vocab_as_last_dim agg_model.vocab_as_last_dim head.logistic.return_logits"),
        "trainer.optimizer_config.*.name",
    ],
    "training batches are shuffled and fed from the packed store": [
        *_names(_DATA, "is_training drop_remainder shuffle_buffer_size prefetch_buffer_size cache cycle_length"),
        *_names(_DATA, "block_length deterministic sharding autotune_algorithm ram_budget trainer_id"),
        *_names(_DATA, "*tf_data_service* tfds_split tfds_data_dir tfds_as_supervised tfds_skip_decoding_feature"),
        "task.num_readers",
    ],
    "evaluation takes every frame of every video": _names(
        VALIDATION, "num_examples max_frames num_frames num_sample_frames sample_random_frames seed random_seed"
    ),
    "a segment's length comes from its record, and is 5 frames by default": _names(_DATA, "segment_size"),
    "batch statistics are always synchronized": [f"{NORM}.use_sync_bn"],
    "task.losses.l2_weight_decay covers the head too": ["task.model.agg_model.l2_penalty"],
    "every metric is always reported, and none for single classes": [PRECISION, f"{PRECISION}.return_per_class_ap"],
    "results are shown at each checkpoint": _names("trainer", "steps_per_loop summary_interval"),
    "a loss that is not finite stops training, and the same command resumes a run": _names(
        "trainer", "loss_upper_bound recovery_* preemption_on_demand_checkpoint"
    ),
    "the engine chooses how the step is run": [
        *_names("trainer", "train_tf_* eval_tf_* allow_tpu_summary"),
        *_names("runtime", "gpu_thread_mode dataset_num_private_threads per_gpu_thread_count all_reduce_alg"),
        *_names("runtime", "num_packs loss_scale batchnorm_spatial_persistent tpu_* use_tpu_* default_shard_dim"),
    ],
}
IGNORED: dict[str, str] = {pattern: reason for reason, patterns in _IGNORED.items() for pattern in patterns}
"""Patterns of keys that have no effect, with the reason."""


class Fixed(NamedTuple):
    """A key that is refused unless it is null, or asks for what is done anyway."""

    value: Any
    reason: str


_CLIPPING = Fixed(None, "only the global norm is clipped: use task.gradient_clip_norm")
_TOP_N = Fixed(None, "average precision is taken over all the top_k pairs")
FIXED: dict[str, Fixed] = {
    **_in_data(
        file_type=Fixed("tfrecord", "the input is TFRecord files, plain or gzipped"),
        tfds_name=Fixed("", "the input is TFRecord files: give input_path"),
        input_per_feature_l2_norm=Fixed(False, "each frame is normalised as a whole"),
    ),
    f"{TRAIN}.segment_labels": Fixed(False, "training takes video labels, and `filmgate run` fine-tunes on segments"),
    "task.losses.name": Fixed("binary_crossentropy", "the loss is binary cross-entropy"),
    "task.losses.from_logits": Fixed(False, "the heads give probabilities, which are not logits"),
    "task.differential_privacy_config*": Fixed(None, "training is not differentially private"),
    "task.top_n": _TOP_N,
    f"{PRECISION}.top_n": _TOP_N,
    "trainer.optimizer_config.ema*": Fixed(None, "its decay is not the same as ours: use train.ema"),
    **dict.fromkeys(_names(f"{OPTIMIZER}.*", "clipnorm clipvalue global_clipnorm"), _CLIPPING),
    f"{OPTIMIZER}.adam.amsgrad": Fixed(False, "Adam has no AMSGrad variant here"),
    f"{OPTIMIZER}.sgd.nesterov": Fixed(False, "SGD has plain momentum here"),
    f"{OPTIMIZER}.sgd.decay": Fixed(0, f"the rate is set by {RATE}"),
    f"{RATE}.exponential.staircase": Fixed(False, "exponential decay is smooth: use the type stepwise"),
    f"{RATE}.cosine.alpha": Fixed(0, "cosine decay ends at zero"),
    "runtime.tpu": Fixed("", "training runs on CPUs and GPUs"),
    "runtime.num_cores_per_replica": Fixed(1, "a model is never split between devices"),
}
"""Patterns of the keys that are refused, each with the one value that is allowed."""
