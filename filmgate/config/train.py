"""The optimizer, the schedule and the machinery of training."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from filmgate.config.section import OneOrMore, Section, Share

Decay = Literal["cosine", "exponential", "piecewise", "constant"]


class ScheduleConfig(Section):
    """The learning rate rises linearly, then decays."""

    warmup_steps: NonNegativeInt | None = None
    """Steps of warm-up. Unset, a share of the run."""
    warmup_from: float = Field(0, ge=0)
    """The learning rate that the warm-up starts from."""
    decay: Decay | None = None
    """The shape of the decay. Cosine reaches zero at the last step."""
    decay_rate: float = Field(0.95, gt=0, le=1)
    """What the rate is multiplied by: over `decay_steps` (exponential), or at each boundary (piecewise)."""
    decay_steps: PositiveInt | None = None
    """The period of exponential decay. Unset, one epoch."""
    decay_offset: NonNegativeInt = 0
    """The step that exponential decay is counted from."""
    boundaries: Annotated[tuple[PositiveInt, ...], OneOrMore] = ()
    """The steps at which piecewise decay lowers the rate."""

    @model_validator(mode="after")
    def _boundaries_suit_the_decay(self) -> Self:
        if (self.decay == "piecewise") != bool(self.boundaries):
            raise ValueError("`decay: piecewise` and `boundaries` go together")
        if any(later <= earlier for earlier, later in pairwise(self.boundaries)):
            raise ValueError(f"boundaries must rise, got {list(self.boundaries)}")
        return self


class TrainConfig(Section):
    """Training. A setting that is left unset is chosen from the model and the size of the data."""

    not_in_cache_key = frozenset(
        {
            "checkpoint_seconds",
            "keep_checkpoints",
            "timeout_seconds",
            "feed_threads",
            "compute_threads",
            "histograms",
            "profile_steps",
        }
    )

    epochs: PositiveInt | None = None
    """Passes over the train split."""
    steps: PositiveInt | None = None
    """The length of the run in optimizer steps, in place of `epochs`."""
    batch_size: PositiveInt | None = None
    """Videos a step; see `scaling`. It shrinks to fit a smaller train split."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Decides the first weights, the order of the videos, the frames sampled and the dropout."""
    optimizer: Literal["adam", "adamw", "sgd"] = "adamw"
    """AdamW is Adam with `weight_decay`."""
    learning_rate: PositiveFloat | None = None
    """The peak learning rate."""
    momentum: Share = 0.9
    """SGD's momentum, or Adam's first-moment decay."""
    adam_beta_2: Share = 0.999
    """Adam's second-moment decay."""
    adam_epsilon: PositiveFloat = 1e-7
    """What Adam adds to the root of the second moment."""
    weight_decay: NonNegativeFloat | None = None
    """Decoupled decay of the kernels, for `adamw`."""
    l2: NonNegativeFloat = 0
    """Adds half this times the kernels' sum of squares to the loss, which sums over classes."""
    clip_norm: PositiveFloat | None = None
    """The largest global norm of the gradient, applied after the all-reduce."""
    label_smoothing: Share = 0
    """Moves each target this share of the way to one half."""
    mixup: NonNegativeFloat = 0
    """The α of mixup's Beta(α, α), drawn for each video; 0 for no mixup."""
    ema: Share | None = None
    """The decay of a moving average of the weights, which is then what is validated and kept; 0 for none."""
    patience: PositiveInt | None = None
    """Stop after this many epochs without a better validation score. Unset, the schedule runs to its end."""
    keep: Literal["best", "last"] | None = None
    """Which epoch's weights are kept. Unset, the best, unless the validate split is too small to tell."""
    validation_videos: PositiveInt = 100_000
    """The most videos scored after each epoch, chosen by id hash."""
    schedule: ScheduleConfig = ScheduleConfig()
    warm_start: bool = False
    """Start from the champion's weights and input statistics, where its shapes are the same but for additions."""
    segment_epochs: NonNegativeInt = 0
    """Passes of fine-tuning over the train split's segment ratings, after training on video labels."""
    segment_learning_rate: PositiveFloat | None = None
    """The peak learning rate of that fine-tuning. Unset, a third of the first phase's."""

    backend: Literal["tensorflow", "jax"] = "tensorflow"
    """The engine. `jax` needs the extra of that name."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """What layers compute in; `auto` is bfloat16 on GPUs and CPUs that have it. Weights and losses stay float32."""
    mode: Literal["auto", "xla", "graph", "eager"] = "auto"
    """How the step runs. `graph` is TensorFlow without XLA; `eager` is for debugging."""
    workers: int = Field(1, ge=1, le=1024)
    """Processes that train together. Each uses all the GPUs that it is given."""
    scaling: Literal["split", "more"] = "split"
    """`split` divides one batch among the devices; `more` gives each a whole one, and scales the rate."""
    timeout_seconds: PositiveFloat = 600
    """With several workers, each gives up after waiting this long for the others."""
    checkpoint_seconds: NonNegativeFloat = 300
    """The time between checkpoints, besides the one that ends each epoch."""
    keep_checkpoints: PositiveInt = 1
    """How many of the latest checkpoints are kept while training runs."""

    feed_threads: PositiveInt | None = None
    """Threads that gather batches. Unset, half the cores."""
    compute_threads: PositiveInt | None = None
    """Threads for the step on a CPU. Unset, the engine chooses."""
    max_files: PositiveInt | None = None
    """Train on the first so many files alone."""
    steps_per_epoch: PositiveInt | None = None
    """The length of an epoch, in place of one pass. The next epoch goes on where the last one stopped."""
    dummy_feed: bool = False
    """Repeats one batch on the device, to time the step without the feed."""
    histograms: bool = False
    """Writes histograms of the weights and the gradients to TensorBoard after each epoch."""
    profile_steps: tuple[PositiveInt, PositiveInt] | None = None
    """The first and the last step of a profiler trace for TensorBoard."""

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.epochs and self.steps:
            raise ValueError("give epochs or steps, not both")
        if self.patience and self.keep == "last":
            raise ValueError("patience waits for a better epoch, so it cannot go with `keep: last`")
        if self.weight_decay and self.optimizer != "adamw":
            raise ValueError(f"weight_decay is for adamw; with {self.optimizer}, use l2")
        if self.profile_steps and self.profile_steps[0] > self.profile_steps[1]:
            raise ValueError(f"profile_steps is [first, last], got {list(self.profile_steps)}")
        return self
