"""Stores the candidate whole: its export, its weights, its config and the videos that it has seen."""

from pathlib import Path

import numpy as np

from filmgate import storage
from filmgate.components.evaluate.export.signatures import export
from filmgate.data.store import Videos
from filmgate.models import load_model
from filmgate.registry import CONFIG, EXPORT, SEEN, TUNED_WEIGHTS, WEIGHTS, ModelCard, Registry, StoredModel
from filmgate.runtime import MANIFEST, InputError
from filmgate.runtime.manifests import TRANSFORM, Dataset, Snapshot, Training
from filmgate.storage.tensorflow_paths import for_tensorflow


def store_model(model: StoredModel, name: str, snapshot: Snapshot, dataset: Dataset, training: Training) -> None:
    card = ModelCard(
        fingerprint=name,
        architecture=training.architecture,
        parameters=training.parameters,
        fields=training.fields,
        records=snapshot.config.data.records,
        vocabulary=snapshot.vocabulary,
        **{key: value for key, value in dataset if key in ModelCard.model_fields.keys() - {"fingerprint", "format"}},
    )
    index = snapshot.folder("datasets", dataset.fingerprint)
    seen = [Videos.read(index, "train").hash, Videos.read(index, "validate").hash]
    transform = storage.join(index, TRANSFORM)
    if training.parent:
        parent = Registry(snapshot.registry).model(training.parent)
        seen, transform = [*seen, parent.seen()], parent.path(TRANSFORM)
    with storage.staged(model.folder) as folder:
        folder.mkdir()
        models = []
        for phase, file in ((training.main, WEIGHTS), (training.fine_tuning, TUNED_WEIGHTS)):
            if phase:
                trained = snapshot.folder("training", training.fingerprint, phase.weights)
                if not storage.exists(trained):
                    raise InputError(
                        f"No checkpoint to evaluate: expected {trained}. Remove its folder to train again."
                    )
                storage.copy(trained, str(folder / file))
                models.append(load_model(str(folder / file)))
        if card.fields.inputs:
            storage.copy(transform, str(folder / TRANSFORM))
        with for_tensorflow(folder) as name:
            export(Path(name, EXPORT), card.layout, card.records, *models, transform=Path(name, TRANSFORM))
        np.save(folder / SEEN, np.unique(np.concatenate(seen)))
        (folder / CONFIG).write_text(snapshot.config.model_dump_json(indent=2), encoding="utf-8")
        (folder / MANIFEST).write_bytes(card.encode())
