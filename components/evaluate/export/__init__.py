"""Stores the candidate whole: its export, its weights, its config and the videos that it has seen."""

import json
from pathlib import Path

import numpy as np

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.components.evaluate.export.signatures import export
from filmgate.data.store import DatasetReader, Videos
from filmgate.inference.export import LoadedExport
from filmgate.inference.warm_up import WARM_UP, warm_up_file
from filmgate.models import load_model
from filmgate.registry import CONFIG, EXPORT, SEEN, TUNED_WEIGHTS, WEIGHTS, ModelCard, Registry, StoredModel
from filmgate.registry.stored_model import CLASS_NAMES, weight_digests
from filmgate.registry.thresholds import THRESHOLDS, Thresholds
from filmgate.runs.manifests import TRANSFORM, Dataset, Snapshot, Training
from filmgate.storage.documents import MANIFEST
from filmgate.storage.integrity import is_whole_zip, write_checksums
from filmgate.storage.tensorflow_paths import for_tensorflow
from filmgate.tasks import classes_of
from filmgate.tasks.judging import evaluators_for

THRESHOLD_VIDEOS = 100_000


def store_model(model: StoredModel, name: str, snapshot: Snapshot, dataset: Dataset, training: Training) -> None:
    card = ModelCard(
        fingerprint=name,
        architecture=training.architecture,
        parameters=training.parameters,
        fields=training.fields,
        records=snapshot.config.data.records,
        extraction=snapshot.extraction,
        vocabulary=snapshot.vocabulary,
        vocabulary_from_data=snapshot.vocabulary_from_data,
        tags=snapshot.config.tags,
        **{key: value for key, value in dataset if key in ModelCard.model_fields.keys() - {"fingerprint", "format"}},
    )
    index = snapshot.folder("datasets", dataset.fingerprint)
    splits = Videos.read(index, "train"), Videos.read(index, "validate")
    seen = [hashes for videos in splits for hashes in (videos.hash, videos.group)]
    seen += [StoredModel(snapshot.teacher).seen()] if snapshot.teacher else []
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
                if not is_whole_zip(trained):
                    raise InputError(
                        f"No checkpoint to evaluate: {trained} is missing or damaged. Run again to train it."
                    )
                storage.copy(trained, str(folder / file))
                models.append(load_model(str(folder / file)))
        if card.fields.inputs:
            storage.copy(transform, str(folder / TRANSFORM))
        with for_tensorflow(folder) as name:
            export(Path(name, EXPORT), card.layout, card.records, *models, transform=Path(name, TRANSFORM))
        (names := folder / EXPORT / CLASS_NAMES).parent.mkdir()
        names.write_text(json.dumps(classes_of(card), ensure_ascii=False, indent=1), encoding="utf-8")
        np.save(folder / SEEN, np.unique(np.concatenate(seen)))
        (folder / CONFIG).write_text(snapshot.config.model_dump_json(indent=2), encoding="utf-8")
        identity = [training.fingerprint, *weight_digests(str(folder))]
        (folder / MANIFEST).write_bytes(card.model_copy(update={"identity": identity}).encode())
        served = LoadedExport(StoredModel(str(folder)))
        (folder / EXPORT / THRESHOLDS).write_bytes(_thresholds(served, snapshot.reader(dataset)).encode())
        (folder / EXPORT / WARM_UP).write_bytes(warm_up_file(served))
        write_checksums(str(folder))


def _thresholds(served: LoadedExport, data: DatasetReader) -> Thresholds:
    card, videos = served.model.card, data.videos("validate").sample(THRESHOLD_VIDEOS)
    fitted = (each.thresholds(served, card.tags.precision) for each in evaluators_for(card.fields, data, videos))
    return Thresholds(outputs={name: output for each in fitted for name, output in each.items()})
