"""The check that an export is what was trained."""

from dataclasses import replace

import numpy as np

from filmgate import storage
from filmgate.data import Value, Video, VideoBatch, present
from filmgate.data.store import Store, Videos, in_batches
from filmgate.inference.export import LoadedExport
from filmgate.models import load_model
from filmgate.registry import TUNED_WEIGHTS, WEIGHTS, ModelCard, StoredModel
from filmgate.sources.records.encode import encode
from filmgate.tasks import tasks_of
from filmgate.tasks.scorer import KerasScorer
from filmgate.tasks.training import signatures_of

PROBE_VIDEOS = 16
PROBE_FRAMES = 512
"""The check runs on at most so many videos, each cut to so many frames."""

_RECORD_TYPES = {"float": float, "int64": int, "bytes": str}


def export_difference(candidate: LoadedExport, store: Store, videos: Videos) -> float:
    """The largest difference between any of the export's signatures and the Keras models, on the first few videos."""
    shortened = replace(videos, frames=np.minimum(videos.frames, PROBE_FRAMES))
    batch = next(in_batches(shortened, PROBE_VIDEOS))
    clips = VideoBatch(store.whole(batch), batch.frames, batch.fields)
    trained = _keras_scorer(candidate.model)

    expected = trained.outputs(clips)
    from_tensors = candidate.outputs(clips)
    from_records = candidate.from_records(_records(clips, candidate.model.card))
    differences: list[np.ndarray] = []
    for task in tasks_of(candidate.fields):
        for exported in (from_tensors, from_records):
            differences += task.training().export_errors(expected, exported)

    for name, signature in signatures_of(candidate.fields).items():
        if name in candidate.signatures:  # not every signature suits every layout
            own_inputs = signature.probe(clips)
            exported = candidate.call(name, clips, **own_inputs)
            expected = trained.call(name, clips, **own_inputs)
            differences += [exported[key] - expected[key] for key in expected]
    # NumPy's maximum keeps a NaN, which Python's may lose.
    return float(np.max([np.abs(difference).max() for difference in differences]))


def _keras_scorer(model: StoredModel) -> KerasScorer:
    video = load_model(model.path(WEIGHTS))
    tuned_path = model.path(TUNED_WEIGHTS)
    tuned = load_model(tuned_path) if storage.exists(tuned_path) else None
    return KerasScorer(video, tuned)


def _records(clips: VideoBatch, card: ModelCard) -> list[bytes]:
    """Each of the clips as a serialized record, with the model's declared inputs."""
    records = []
    for video, length in enumerate(clips.lengths):
        fields: dict[str, Value] = {}
        for name, declared in card.fields.inputs.items():
            if present(clips.fields[name])[video]:
                record_type = _RECORD_TYPES[card.fields.summaries[name].stored]
                fields[declared.key or name] = record_type(clips.fields[name][video])
        records.append(encode(Video("probe", card.layout, clips.frames[video, :length], fields=fields)))
    return records
