"""The network: inputs, pooling, hidden layers and the head."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from filmgate.config.section import OneOrMore, Section, Share

ModelType = Literal[
    "logistic", "moe", "mlp", "probe", "dbof", "netvlad", "nextvlad", "attention", "transformer", "unet"
]
Normalization = Literal["statistics", "centre", "l2", "none"]
Activation = Literal["relu", "relu6", "squared_relu", "gelu", "silu", "sigmoid", "tanh", "linear"]
Head = Literal["logistic", "moe"]
Sampling = Literal["random", "run", "stride"]

FRAME_POOLINGS = ("dbof", "netvlad", "nextvlad", "attention", "transformer")
FRAME_MODELS = ("probe", *FRAME_POOLINGS, "unet")
NEIGHBOURS_WIDTH = 2048
"""The widest pooled video by which neighbours are found. The cost of fitting their keys goes with its cube."""
_ONLY_FOR = {
    "normalize": ("logistic", "moe", "mlp", *FRAME_POOLINGS, "unet"),
    "frames": ("probe", *FRAME_POOLINGS),
    "sampling": ("probe", *FRAME_POOLINGS),
    "clusters": FRAME_POOLINGS,
    "pooling": ("dbof",),
    "cluster_gate": ("dbof",),
    "cluster_gate_bottleneck": ("dbof",),
    "depth": ("attention", "transformer"),
    "groups": ("nextvlad",),
    "expansion": ("nextvlad",),
    "channels": ("unet",),
}
"""The settings that only some types of model have, with those types."""


class LookupConfig(Section):
    """Makes each large dense layer or convolution a lookup layer: a small dictionary, and sparse coefficients."""

    dictionary: PositiveInt = 128
    """The size of each layer's dictionary."""
    threshold: PositiveFloat = 0.01
    """A coefficient counts as zero when it is under this share of the largest that it may start as."""
    penalty: NonNegativeFloat = 0.1
    """The λ of the L1 penalty that makes the coefficients sparse."""
    min_weights: PositiveInt = 100_000
    """A layer with fewer weights than this stays as it is."""


class ModelConfig(Section):
    """The network. A setting that is left unset is chosen from the type and the size of the data."""

    type: ModelType | None = None
    """Unset, [one that suits the data](training.md#defaults)."""
    normalize: Normalization | None = None
    """`statistics` uses the train split's means and variances, and `centre` its means alone; `l2` gives each whole
    frame unit length."""
    input_dropout: Share | None = None
    """Dropout on the normalised input."""
    frames: PositiveInt | None = None
    """Frames sampled from each video in training. Inference uses them all."""
    sampling: Sampling | None = None
    """`random` draws frames with replacement; `run` takes consecutive ones from a random start; `stride` takes evenly
    spaced ones, others in each epoch, and so [reads as little as an eighth of the store](data.md#the-store).
    Unset, DBoF uses `stride` on long videos, and `random` on short ones."""
    clusters: PositiveInt | None = None
    """The width that each frame is projected to, or the VLAD clusters of the widest feature (the others get half)."""
    depth: PositiveInt = 1
    """The layers that each frame passes through before attention pooling, or the transformer's blocks."""
    pooling: Literal["average", "max", "swap"] = "average"
    """How DBoF pools over time."""
    cluster_gate: bool = False
    """Context gating on DBoF's projected frames, after their activation."""
    cluster_gate_bottleneck: NonNegativeInt = 0
    """The width of that gate's bottleneck; 0 for none."""
    groups: PositiveInt = 8
    """NeXtVLAD's groups for the widest feature (the others get half)."""
    expansion: PositiveInt = 2
    """How many times wider NeXtVLAD makes each frame."""
    channels: Annotated[tuple[PositiveInt, ...], OneOrMore] = Field((128, 128, 192, 256), min_length=1, max_length=12)
    """The width of each level of the U-Net. Each has half the frames of the one before."""
    hidden: Annotated[tuple[PositiveInt, ...], OneOrMore] | None = None
    """The width of the hidden layer, or a list of widths."""
    activation: Activation | None = None
    """The activation of the hidden layers and of the layers that each frame passes through."""
    batch_norm: bool | None = None
    """Batch normalisation, synchronized across devices. Without it, biases take its place."""
    layer_norm: bool | None = None
    """Gives each hidden layer's output zero mean and unit variance, video by video."""
    norm_momentum: Share | None = None
    """The momentum of batch normalisation's moving statistics."""
    norm_epsilon: PositiveFloat = 1e-3
    """What batch normalisation adds to each variance."""
    pooled_dropout: Share | None = None
    """Dropout between the pooling and the first hidden layer."""
    dropout: Share | None = None
    """Dropout after each hidden layer."""
    shortcut: bool = False
    """Gives the heads the pooled video too, beside the last hidden layer. It suits classes with few videos."""
    hidden_gate: bool | None = None
    """Context gating on the vector that enters the head."""
    hidden_gate_reduction: int | None = Field(None, ge=1)
    """How many times narrower that gate's bottleneck is; 1 for no bottleneck."""
    head: Head | None = None
    """One sigmoid for each class, or a mixture of experts."""
    experts: PositiveInt = 2
    """Experts for each class in a `moe` head."""
    output_gate: bool | None = None
    """Context gating on the class probabilities."""
    exclusive: bool = True
    """Where no video has two of the classes, [trains and tags them as one choice](training.md#exclusive-classes).
    With false, each class is on its own, and a video may get several."""
    field_width: PositiveInt = 64
    """The width of the layer that the declared inputs pass through before they join the pooled video."""
    ensemble: int = Field(1, ge=1, le=64)
    """Copies of the network that start from other weights, train on the same batches, and are served as one."""
    neighbours: bool | None = None
    """Keeps a short code and the labels of each training video in the model, and
    [lets the likest ones vote](training.md#neighbours). Unset, on for some thousands of videos."""
    lookup: LookupConfig | None = None

    @model_validator(mode="after")
    def _every_setting_has_an_effect(self) -> Self:
        self.refuse_unused(self.type, _ONLY_FOR)
        return self

    def suits(self, kind: ModelType) -> bool:
        """Whether every setting that is given has an effect on a model of this type."""
        unused = (name for name, kinds in _ONLY_FOR.items() if kind not in kinds)
        return all(getattr(self, name) == ModelConfig.model_fields[name].default for name in unused)


class Architecture(ModelConfig):
    """A model config with every choice made. It is stored with the trained model."""

    type: ModelType
    normalize: Normalization = "statistics"
    input_dropout: Share = 0
    frames: PositiveInt = 30
    sampling: Sampling = "random"
    clusters: PositiveInt = 2048
    hidden: Annotated[tuple[PositiveInt, ...], OneOrMore] = ()
    activation: Activation = "relu"
    batch_norm: bool = True
    layer_norm: bool = False
    norm_momentum: Share = 0.99
    pooled_dropout: Share = 0
    dropout: Share = 0
    hidden_gate: bool = False
    hidden_gate_reduction: PositiveInt = 1
    head: Head = "logistic"
    output_gate: bool = False
    neighbours: bool = False

    def shapes(self) -> dict[str, Any]:
        """The settings that give the weights their meaning, without those that only change how they are trained."""
        training = {"input_dropout", "pooled_dropout", "dropout", "frames", "sampling", "norm_momentum"}
        # The fields say which classes are exclusive, and neighbours are added to a trained network.
        return self.model_dump(mode="json", exclude={*training, "exclusive", "neighbours"})

    def obstacle_to_neighbours(self, feature_width: int) -> str | None:
        """What keeps this model from having neighbours, as the end of a sentence, or None."""
        if self.type in ("probe", "unet", "netvlad", "nextvlad"):
            return f"with model.type {self.type}"
        width = self.clusters if self.reads_frames else feature_width
        if width > NEIGHBOURS_WIDTH:
            return f"where a pooled video has over {NEIGHBOURS_WIDTH:,} values, and here it has {width:,}"
        return None

    @property
    def keeps_time(self) -> bool:
        """Whether the heads get a vector for each frame."""
        return self.type == "unet"

    @property
    def reads_frames(self) -> bool:
        """Whether the model looks at single frames, and not only at their mean."""
        return self.type in FRAME_MODELS
