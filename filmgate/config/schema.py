"""The whole config."""

from typing import Self

from pydantic import Field, model_validator

from filmgate import storage
from filmgate.config.cache import CacheConfig
from filmgate.config.cluster import ClusterConfig
from filmgate.config.data import DataConfig, PreprocessConfig
from filmgate.config.fields import EVENT_TYPES, LABELS, ONLY_LABELS, InputConfig, Name, OutputConfig, main_output
from filmgate.config.gate import GateConfig
from filmgate.config.mistakes import nearest
from filmgate.config.model import ModelConfig
from filmgate.config.section import Section
from filmgate.config.train import TrainConfig
from filmgate.data.spreadsheet import column_key

WEBHOOK = "FILMGATE_WEBHOOK"


class Config(Section):
    """Only `data.train` is required."""

    not_in_cache_key = frozenset({"registry", "webhook", "cache", "cluster"})

    registry: str | None = None
    """Where pushed models are kept. Unset, `registry` in the work folder."""
    webhook: str | None = Field(None, pattern=r"^https?://[^\s/]\S*$")
    """A URL to which each run posts how it ended. `FILMGATE_WEBHOOK` in the environment takes its place."""
    data: DataConfig
    preprocess: PreprocessConfig = PreprocessConfig()
    inputs: dict[Name, InputConfig] = {}
    outputs: dict[Name, OutputConfig] = Field(ONLY_LABELS, min_length=1)
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    gate: GateConfig = GateConfig()
    cache: CacheConfig = CacheConfig()
    cluster: ClusterConfig = ClusterConfig()

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        for name, output in self.outputs.items():
            if (name == LABELS) != (output.type == LABELS):
                raise ValueError(f"outputs.{name}: the label head, and no other, is `labels: {{type: labels}}`")
        targets = {column_key(each.key or name) for name, each in self.outputs.items()}
        for name, each in self.inputs.items():
            if name in self.outputs or column_key(each.key or name) in targets:
                raise ValueError(f"inputs.{name} is also an output, so the model would be given the answer")
        if self.data.records.kind == "fields" and not self.inputs:
            raise ValueError("data.records.kind is fields, so the model needs some `inputs`")
        if self.train.segment_epochs and LABELS not in self.outputs:
            raise ValueError("train.segment_epochs needs the label head among the outputs")
        return self

    @model_validator(mode="after")
    def _event_tasks_agree(self) -> Self:
        tasks = {name: each for name, each in self.outputs.items() if each.type in EVENT_TYPES}
        if tasks and (others := self.outputs.keys() - tasks.keys()):
            raise ValueError(f"outputs.{min(others)} is of a whole video, so it cannot share a model with event tasks")
        if self.model.type and (self.model.type == "unet") != bool(tasks):
            raise ValueError("model.type: outputs of type spotting or segmentation need unet, and unet needs them")
        if len({each.frame_rate for each in tasks.values()}) > 1:
            raise ValueError(f"outputs: {' and '.join(tasks)} read the same frames, so they need the same frame_rate")
        for name, each in tasks.items():
            if self.train.mixup and each.type == "spotting" and each.displacement:
                raise ValueError(f"train.mixup cannot blend displacements: set outputs.{name}.displacement to false")
        return self

    @model_validator(mode="after")
    def _the_gate_knows_its_metrics(self) -> Self:
        known = [metric for name, output in self.outputs.items() for metric in output.metrics(name)]
        for key, metric in [("metric", self.rules.metric), *(("min", metric) for metric in self.gate.min)]:
            if metric not in known:
                raise ValueError(
                    f"gate.{key}: {metric} is not one of {', '.join(known)}. Did you mean {nearest(metric, known)}?"
                )
        for metric, bound in [*self.gate.min.items(), (self.rules.metric, abs(self.gate.min_gain))]:
            numerical = "/" in metric and self.outputs[metric.partition("/")[0]].type == "numerical"
            if not (numerical or 0 <= bound <= 1):
                raise ValueError(f"gate.min and gate.min_gain: {metric} runs from 0 to 1, got {bound:g}")
        return self

    @property
    def declared(self) -> dict[str, InputConfig | OutputConfig]:
        """The inputs and outputs that are read from each video's fields."""
        return {**self.inputs, **{name: each for name, each in self.outputs.items() if name != LABELS}}

    @property
    def network(self) -> ModelConfig:
        """The model's settings, with the type that the outputs call for, if they call for one."""
        events = any(each.type in EVENT_TYPES for each in self.outputs.values())
        return self.model.model_copy(update={"type": "unet"}) if events else self.model

    @property
    def rules(self) -> GateConfig:
        """The gate's settings, with the metric that suits the outputs unless another is given."""
        if LABELS in self.outputs or self.gate.metric != GateConfig().metric:
            return self.gate
        name = main_output(self.outputs)
        return self.gate.model_copy(update={"metric": self.outputs[name].metrics(name)[0]})

    def registry_in(self, workdir: str) -> str:
        return self.registry or storage.join(workdir, "registry")
