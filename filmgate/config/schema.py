"""The whole config."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from filmgate import storage
from filmgate.config.cluster import CacheConfig, ClusterConfig
from filmgate.config.data import DataConfig, PreprocessConfig
from filmgate.config.experiments import DistillConfig, TrackingConfig, TuneConfig
from filmgate.config.extract import ExtractConfig
from filmgate.config.fields import LABELS, ONLY_LABELS, AnyOutput, FieldConfig, InputConfig, Name
from filmgate.config.gate import GateConfig
from filmgate.config.mistakes import nearest
from filmgate.config.model import ModelConfig
from filmgate.config.section import Section
from filmgate.config.tags import TagsConfig
from filmgate.config.train import TrainConfig
from filmgate.data.spreadsheet import column_key

if TYPE_CHECKING:
    from filmgate.tasks.task import Task

WEBHOOK = "FILMGATE_WEBHOOK"


class Config(Section):
    """Only `data.train` is required."""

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
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    distill: DistillConfig | None = None
    tune: TuneConfig = TuneConfig()
    tracking: TrackingConfig | None = None
    gate: GateConfig = GateConfig()
    tags: TagsConfig = TagsConfig()
    cache: CacheConfig = CacheConfig()
    cluster: ClusterConfig = ClusterConfig()

    @model_validator(mode="before")
    @classmethod
    def _names_no_generation(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and "defaults" in settings:
            raise ValueError("`defaults` is no longer a setting, since every project gets today's. Delete that line")
        return settings

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        targets = {column_key(each.key or name) for name, each in self.outputs.items()}
        for name, each in self.inputs.items():
            if name in self.outputs or column_key(each.key or name) in targets:
                raise ValueError(f"inputs.{name} is also an output, so the model would be given the answer")
        if self.data.records.kind == "fields" and not self.inputs:
            raise ValueError("data.records.kind is fields, so the model needs some `inputs`")
        for task in self._every_task():
            task.check_config(self)
        return self

    @model_validator(mode="after")
    def _training_has_what_it_needs(self) -> Self:
        if self.distill and not self.distill.teacher and self.model.ensemble == 1:
            raise ValueError("distill needs a teacher: give distill.teacher, or a model.ensemble of 2 or more")
        if not self.needs_labels and (self.train.class_balance or self.model.loss.stated()):
            raise ValueError("train.class_balance and model.loss need the label head among the outputs")
        if self.distill and self.distill.mixup:
            student = self.model_copy(update={"train": self.train.model_copy(update={"mixup": self.distill.mixup})})
            for task in self.tasks:
                task.check_config(student)
        return self

    @model_validator(mode="after")
    def _the_gate_knows_its_metrics(self) -> Self:
        known = [metric for task in self.tasks for metric in task.metrics()]
        for key, metric in [("metric", self.resolved_gate.metric), *(("min", metric) for metric in self.gate.min)]:
            if metric not in known:
                raise ValueError(
                    f"gate.{key}: {metric} is not one of {', '.join(known)}. Did you mean {nearest(metric, known)}?"
                )
        for metric, bound in [*self.gate.min.items(), (self.resolved_gate.metric, abs(self.gate.min_gain))]:
            output = self.outputs.get(metric.partition("/")[0])
            if (output is None or output.metrics_are_fractions) and not 0 <= bound <= 1:
                raise ValueError(f"gate.min and gate.min_gain: {metric} runs from 0 to 1, got {bound:g}")
        return self

    def _every_task(self) -> "list[Task]":
        from filmgate.data.fields import Fields  # both import the config's sections
        from filmgate.tasks import TASKS

        return [task(Fields(inputs=self.inputs, outputs=self.outputs)) for task in TASKS]

    @property
    def tasks(self) -> "list[Task]":
        """The tasks that have an output here, the main one first."""
        return [task for task in self._every_task() if task.outputs]

    @property
    def declared(self) -> dict[str, FieldConfig]:
        """The inputs and outputs that are read from each video's fields."""
        return {**self.inputs, **{name: each for name, each in self.outputs.items() if name != LABELS}}

    @property
    def needs_labels(self) -> bool:
        return LABELS in self.outputs

    @property
    def resolved_model(self) -> ModelConfig:
        """The model's settings, with the type that a task calls for, if one does."""
        kind = next((task.model_type for task in self.tasks if task.model_type), self.model.type)
        return self.model.model_copy(update={"type": kind})

    @property
    def resolved_gate(self) -> GateConfig:
        """The gate's settings, with the main task's main metric unless another is given."""
        given = self.gate.metric != GateConfig().metric
        return self.gate if given else self.gate.model_copy(update={"metric": self.tasks[0].metrics()[0]})

    def without_test_files(self) -> Self:
        """For listing sources alone: under this config, a test split would be carved out of the training files."""
        return self.model_copy(update={"data": self.data.model_copy(update={"test": ()})})

    def registry_in(self, workdir: str) -> str:
        return self.registry or storage.join(workdir, "registry")
