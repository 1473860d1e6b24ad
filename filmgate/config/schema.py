"""The whole config."""

from typing import Self

from pydantic import Field, model_validator

from filmgate import storage
from filmgate.base.names import column_key
from filmgate.config.cluster import CacheConfig, ClusterConfig
from filmgate.config.data import DataConfig, PreprocessConfig
from filmgate.config.experiments import DistillConfig, TrackingConfig, TuneConfig
from filmgate.config.extract import ExtractConfig
from filmgate.config.fields import FieldConfig, InputConfig, Name
from filmgate.config.gate import GateConfig
from filmgate.config.mistakes import nearest
from filmgate.config.model import ModelConfig
from filmgate.config.moments import MomentsConfig
from filmgate.config.outputs import LABELS, ONLY_LABELS, AnyOutput, EventConfig, LabelsConfig, OutputConfig
from filmgate.config.section import Section
from filmgate.config.tags import TagsConfig
from filmgate.config.train import TrainConfig

WEBHOOK = "FILMGATE_WEBHOOK"

ANSWERS_A_BATCH = 512


class Config(Section):
    """Only `data.train`, or `data.unlabelled`, is required."""

    not_in_cache_key = frozenset({"registry", "webhook", "cache", "cluster", "tune", "tracking"})

    registry: str | None = None
    """Where pushed models are kept. Unset, `registry` in the work folder."""
    webhook: str | None = Field(None, pattern=r"^https?://[^\s/]\S*$", exclude=True, repr=False)
    """A URL to which each run posts how it ended. `FILMGATE_WEBHOOK` in the environment takes its place."""
    data: DataConfig
    extract: ExtractConfig = ExtractConfig()
    preprocess: PreprocessConfig = PreprocessConfig()
    inputs: dict[Name, InputConfig] = {}
    outputs: dict[Name, AnyOutput] = Field(ONLY_LABELS, min_length=1)
    moments: MomentsConfig = MomentsConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    distill: DistillConfig | None = None
    tune: TuneConfig = TuneConfig()
    tracking: TrackingConfig | None = None
    gate: GateConfig = GateConfig()
    tags: TagsConfig = TagsConfig()
    cache: CacheConfig = CacheConfig()
    cluster: ClusterConfig = ClusterConfig()

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        targets = {column_key(output.key or name) for name, output in self.outputs.items()}
        for name, field in self.inputs.items():
            if name in self.outputs or column_key(field.key or name) in targets:
                raise ValueError(f"inputs.{name} is also an output, so the model would be given the answer")
        if self.data.records.kind == "fields" and not self.inputs:
            raise ValueError("data.records.kind is fields, so the model needs some `inputs`")
        return self

    @model_validator(mode="after")
    def _outputs_suit_the_rest(self) -> Self:
        self._check_outputs()
        if self.train.segment_epochs and not self.needs_labels:
            raise ValueError("train.segment_epochs needs the label head among the outputs")
        is_unet = self.model.type == "unet"
        needs_unet = self.main_output.model_type == "unet"
        if self.model.type and is_unet != needs_unet:
            raise ValueError("model.type: outputs of type spotting or segmentation need unet, and unet needs them")
        return self

    def _check_outputs(self) -> None:
        for name, output in self.outputs.items():
            output.check(name, self)

    @model_validator(mode="after")
    def _training_has_what_it_needs(self) -> Self:
        if self.distill and not self.distill.teacher and self.model.ensemble == 1:
            raise ValueError("distill needs a teacher: give distill.teacher, or a model.ensemble of 2 or more")
        if self.model.neighbours and (self.train.segment_epochs or not self.needs_labels):
            raise ValueError("model.neighbours needs the label head among the outputs, and no train.segment_epochs")
        if self.distill and self.distill.mixup:
            student_training = self.train.model_copy(update={"mixup": self.distill.mixup})
            student = self.model_copy(update={"train": student_training})
            student._check_outputs()
        return self

    @model_validator(mode="after")
    def _the_gate_knows_its_metrics(self) -> Self:
        main_metric = self.resolved_gate.metric
        self._check_metric_name("gate.metric", main_metric)
        for metric in self.gate.min:
            self._check_metric_name("gate.min", metric)
        for metric, floor in self.gate.min.items():
            self._check_metric_bound(metric, floor)
        self._check_metric_bound(main_metric, abs(self.gate.min_gain))
        return self

    def _check_metric_name(self, key: str, metric: str) -> None:
        known = []
        for name, output in self.outputs.items():
            known += output.metric_names(name)
        if metric not in known:
            raise ValueError(
                f"{key}: {metric} is not one of {', '.join(known)}. Did you mean {nearest(metric, known)}?"
            )

    def _check_metric_bound(self, metric: str, bound: float) -> None:
        output_name, _, _ = metric.partition("/")
        output = self.outputs.get(output_name)  # None for the label head's metrics, which name no output
        is_fraction = output.metrics_are_fractions if output else metric != "false_alarms_per_hour"
        if is_fraction and not 0 <= bound <= 1:
            raise ValueError(f"gate.min and gate.min_gain: {metric} runs from 0 to 1, got {bound:g}")

    @property
    def main_name(self) -> str:
        """The name of the output that the gate judges by default: the labels, or else the first."""
        return LABELS if self.needs_labels else next(iter(self.outputs))

    @property
    def main_output(self) -> OutputConfig:
        """The output that `main_name` names."""
        return self.outputs[self.main_name]

    @property
    def rates_segments(self) -> bool:
        """Whether training or the gate uses segment ratings, so that a table's timed labels are read as such."""
        return bool(self.train.segment_epochs) or self.gates_on_segments

    @property
    def gates_on_segments(self) -> bool:
        """Whether the gate's metric, or one of its floors, is measured on rated segments."""
        return any(metric in LabelsConfig.segment_metrics for metric in (self.gate.metric, *self.gate.min))

    @property
    def may_find_moments(self) -> bool:
        """Whether timed labels make a model of moments. They do unless a setting asks for whole videos or segments."""
        stated_metrics = {self.gate.stated().get("metric"), *self.gate.min}
        asks_for_others = self.rates_segments or not stated_metrics.isdisjoint(LabelsConfig.metrics)
        return self.moments.find and list(self.outputs) == [LABELS] and not asks_for_others

    @property
    def needs_moments(self) -> bool:
        """Whether a setting only makes sense for a model of moments."""
        gates_on_moments = not {self.gate.metric, *self.gate.min}.isdisjoint(LabelsConfig.moment_metrics)
        return gates_on_moments or self.tags.false_alarms_per_hour is not None

    @property
    def sampling(self) -> tuple[float, int]:
        """How video files are sampled: the frames a second, and the fewest frames of a clip."""
        output = self.main_output
        return self.extract.sampling(output.frame_rate if isinstance(output, EventConfig) else None)

    @property
    def declared(self) -> dict[str, FieldConfig]:
        """The inputs and outputs that are read from each video's fields."""
        outputs = {name: output for name, output in self.outputs.items() if name != LABELS}
        return {**self.inputs, **outputs}

    @property
    def needs_labels(self) -> bool:
        """Whether the label head is among the outputs."""
        return LABELS in self.outputs

    @property
    def resolved_model(self) -> ModelConfig:
        """The model's settings, with those that the outputs, the data or the training call for, if they do."""
        kind = self.main_output.model_type or self.model.type
        if kind is None and self._has_only_answers and self.model.suits("probe"):
            kind = "probe"  # answers are few, whatever the features
        model = self.model.model_copy(update={"type": kind})
        is_to_be_small = self.distill or model.lookup
        if model.neighbours is None and (is_to_be_small or self.train.segment_epochs or not self.needs_labels):
            return model.model_copy(update={"neighbours": False})
        return model

    @property
    def resolved_train(self) -> TrainConfig:
        """The training's settings. An answer is about one class, so a small batch of them has little for each."""
        if self._has_only_answers and self.resolved_model.type == "probe" and not self.train.batch_size:
            return self.train.model_copy(update={"batch_size": ANSWERS_A_BATCH})
        return self.train

    @property
    def _has_only_answers(self) -> bool:
        return bool(self.data.unlabelled and not self.data.train)

    @property
    def resolved_gate(self) -> GateConfig:
        """The gate's settings, with the main output's main metric unless another is given."""
        if self.gate.metric != GateConfig().metric:
            return self.gate
        main_metric = self.main_output.metric_names(self.main_name)[0]
        return self.gate.model_copy(update={"metric": main_metric})

    def gate_for(self, timed: bool) -> GateConfig:
        """`resolved_gate`, for a model that finds moments if it is `timed`."""
        if timed and self.gate.metric == GateConfig().metric:
            return self.gate.model_copy(update={"metric": LabelsConfig.moment_metrics[0]})
        return self.resolved_gate

    def without_test_files(self) -> Self:
        """This config with no `data.test`. Only for listing sources: a run would carve a test split out."""
        return self.model_copy(update={"data": self.data.model_copy(update={"test": ()})})

    def registry_in(self, workdir: str) -> str:
        """The registry's location, for a run in this work folder."""
        return self.registry or storage.join(workdir, "registry")
