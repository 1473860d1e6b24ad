"""Who teaches a training, and what."""

from pydantic import BaseModel

from filmgate.base.errors import InputError
from filmgate.config.experiments import DistillConfig
from filmgate.config.model import Architecture
from filmgate.config.train import TrainConfig
from filmgate.data.fields import Fields, meanings
from filmgate.registry.stored_model import WEIGHTS, ModelCard, StoredModel
from filmgate.runs.manifests import Dataset, Snapshot
from filmgate.tasks import classes_of, tasks_of


class Teaching(BaseModel):
    fingerprint: str
    """Of the stored model, or of the ensemble's training."""
    architecture: Architecture
    outputs: list[str]
    """Those that it teaches."""
    weight: float
    regularization: float
    weights: str = ""
    """Its `.keras` file. An ensemble's is known once it is trained."""

    def cache_key(self) -> list[object]:
        return [self.fingerprint, self.outputs, self.weight, self.regularization]


def undistilled(snapshot: Snapshot) -> Snapshot:
    """The run that trains the config's ensemble."""
    return snapshot.model_copy(update={"config": snapshot.config.model_copy(update={"distill": None})})


def student_settings(snapshot: Snapshot) -> tuple[int, TrainConfig]:
    """The ensemble size and the training settings of the model that a run ships."""
    config, distill = snapshot.config, snapshot.config.distill
    if distill is None:
        return config.model.ensemble, config.train
    own: dict[str, object] = {"epochs": distill.epochs, "steps": None} if distill.epochs else {}
    own |= {} if distill.mixup is None else {"mixup": distill.mixup}
    return config.model.ensemble if distill.teacher else 1, config.train.model_copy(update=own)


def with_less_dropout(architecture: Architecture, share: float) -> Architecture:
    rates = ("input_dropout", "pooled_dropout", "dropout")
    return architecture.model_copy(update={name: share * getattr(architecture, name) for name in rates})


def stored_teaching(
    teacher: StoredModel, snapshot: Snapshot, dataset: Dataset, fields: Fields, config: DistillConfig
) -> Teaching:
    card = teacher.card
    shared = [name for name, _ in sorted(meanings(fields.outputs).items() & meanings(card.fields.outputs).items())]
    if obstacle := _obstacle(card, snapshot, dataset, fields, shared):
        raise InputError(f"distill.teacher: {teacher.folder} cannot teach this model: {obstacle}.")
    return Teaching(
        fingerprint=card.fingerprint,
        architecture=card.architecture,
        outputs=shared,
        weight=config.weight,
        regularization=config.regularization,
        weights=teacher.path(WEIGHTS),
    )


def _obstacle(card: ModelCard, snapshot: Snapshot, dataset: Dataset, fields: Fields, shared: list[str]) -> str | None:
    if card.layout != dataset.layout:
        return f"it reads {card.layout}, and the data is {dataset.layout}"
    if missing := meanings(card.fields.inputs).items() - meanings(fields.inputs).items():
        return f"it needs the input {min(missing)[0]}"
    if not shared:
        return "they have no output in common"
    ours = {name: x for task in tasks_of(fields) for name, x in task.classes(snapshot.vocabulary).items()}
    for name in shared:
        if classes_of(card).get(name) != ours.get(name):
            return f"its classes of {name} are others, or in another order"
        if len({each.outputs[name].model_dump_json(exclude={"weight"}) for each in (fields, card.fields)}) > 1:
            return f"its settings for outputs.{name} differ"
    return None
