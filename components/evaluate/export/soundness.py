"""The check that an export is what was trained."""

from dataclasses import replace

import numpy as np

from filmgate import storage
from filmgate.data import Value, Video, VideoBatch, present
from filmgate.data.store import Store, Videos, in_batches
from filmgate.inference.export import LoadedExport
from filmgate.models import load_model
from filmgate.registry import TUNED_WEIGHTS, WEIGHTS, ModelCard
from filmgate.sources.records.encode import encode
from filmgate.tasks import tasks_of
from filmgate.tasks.scorer import KerasScorer
from filmgate.tasks.training import signatures_of

PROBE_VIDEOS = 16
PROBE_FRAMES = 512


def export_difference(candidate: LoadedExport, store: Store, videos: Videos) -> float:
    """How far the export's signatures stray from the trained Keras models, on some real videos."""
    batch = next(in_batches(replace(videos, frames=np.minimum(videos.frames, PROBE_FRAMES)), PROBE_VIDEOS))
    clips, stored = VideoBatch(store.whole(batch), batch.frames, batch.fields), candidate.model
    tuned = stored.path(TUNED_WEIGHTS)
    trained = KerasScorer(load_model(stored.path(WEIGHTS)), load_model(tuned) if storage.exists(tuned) else None)
    expected = trained.outputs(clips)

    found = candidate.outputs(clips), candidate.from_records(_records(clips, stored.card))
    tasks = [task.training() for task in tasks_of(candidate.fields)]
    differences = [errors for task in tasks for each in found for errors in task.export_errors(expected, each)]
    for name, added in signatures_of(candidate.fields).items():
        if name in candidate.signatures:  # not every signature suits every layout
            ours, theirs = (scorer.call(name, clips, **added.probe(clips)) for scorer in (candidate, trained))
            differences += [ours[key] - theirs[key] for key in theirs]
    return float(np.max([np.abs(each).max() for each in differences]))


def _records(clips: VideoBatch, card: ModelCard) -> list[bytes]:
    records = []
    for at, (frames, length) in enumerate(zip(clips.frames, clips.lengths, strict=True)):
        fields: dict[str, Value] = {}
        for name, declared in card.fields.inputs.items():
            if present(clips.fields[name])[at]:
                stored = {"float": float, "int64": int, "bytes": str}[card.fields.summaries[name].stored]
                fields[declared.key or name] = stored(clips.fields[name][at])
        records.append(encode(Video("probe", card.layout, frames[:length], fields=fields)))
    return records
