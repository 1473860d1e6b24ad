"""Segment mAP of a video's own prediction, of a model trained on video labels, and of that model fine-tuned."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.records import records_in
from filmgate.components.preprocess.sides import RATED, TEST, TRAIN, VALIDATE, assign_splits
from filmgate.components.preprocess.stage import preprocess
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.components.train.stage import make_job, train
from filmgate.components.train.worker import Job, work
from filmgate.config import load_config
from filmgate.config.data import DataConfig
from filmgate.data.video import SEGMENT_FRAMES, Rating, id_hash
from filmgate.hardware.cluster import Cluster
from filmgate.registry.documents import Shares
from filmgate.sources.records.decode import Record
from filmgate.sources.records.encode import write_shard
from filmgate.sources.synthetic import SyntheticVideos
from filmgate.tasks.segments.judging import SegmentEvaluator

FRACTIONS = {"validate_fraction": 0.15, "test_fraction": 0.3}


def planted(folder: Path, seed: int) -> dict[str, Any]:
    synthetic = SyntheticVideos(seed=seed)
    synthetic.write(folder / "labelled", "labelled", 1, 1000)
    synthetic.write(folder / "rated", "rated", 1, 1000, rated=True)
    return {"num_classes": synthetic.classes}


def spliced(folder: Path, seed: int, sources: Sequence[Record], apart: bool) -> dict[str, Any]:
    """Each source video feeds one split alone. The classes are renumbered from 0.

    With `apart`, the labelled and the rated training videos each come from their own half of the sources.
    """
    rng, classes = np.random.default_rng(seed), sorted({label for video in sources for label in video.labels})
    # Dealt in turn within each class, so that rare classes reach every split.
    ordered = sorted((sources[at] for at in rng.permutation(len(sources))), key=lambda video: video.labels[::-1])
    turns = [TRAIN, TEST, TRAIN, VALIDATE, TRAIN, TEST, TRAIN]
    pools = {side: [x for at, x in enumerate(ordered) if turns[at % len(turns)] == side] for side in set(turns)}

    def videos(name: str, count: int, rated: bool) -> Iterator[Record]:
        ids = [f"{name}-{number}" for number in range(count)]
        hashes = np.array([id_hash(each) for each in ids], np.uint64)
        for video_id, side in zip(
            ids, assign_splits(hashes, RATED, DataConfig(train=(name,)), Shares(**FRACTIONS)), strict=True
        ):
            pool = pools[side][rated::2] if apart and side == TRAIN else pools[side]
            yield _splice(video_id, pool, classes, rng, rated)

    for name, count in (("labelled", 1000), ("rated", 600)):
        (folder / name).mkdir()
        write_shard(folder / name / "shard.tfrecord", videos(name, count, rated=name == "rated"))
    return {"num_classes": len(classes)}


def _splice(video_id: str, pool: list[Record], classes: list[int], rng: np.random.Generator, rated: bool) -> Record:
    """Three clips of 10 to 25 seconds. Every segment is rated for each class of the video."""
    clips, truth = [], []
    for source in (pool[at] for at in rng.choice(len(pool), 3, replace=False)):
        segments = int(rng.integers(2, 6))
        start = rng.integers(len(source.frames) - segments * SEGMENT_FRAMES + 1)
        clips.append(source.frames[start:][: segments * SEGMENT_FRAMES])
        truth += [{classes.index(label) for label in source.labels}] * segments
    labels = tuple(sorted(set.union(*truth)))
    ratings = [
        Rating(at * SEGMENT_FRAMES, SEGMENT_FRAMES, label, label in present)
        for at, present in enumerate(truth if rated else [])
        for label in labels
    ]
    return Record(video_id, pool[0].layout, np.concatenate(clips), labels=labels, ratings=tuple(ratings))


def figures(folder: Path, data: dict[str, Any], seed: int) -> list[float]:
    from filmgate.models import load_model
    from filmgate.tasks.scorer import KerasScorer

    data = data | FRACTIONS | {"train": str(folder / "labelled"), "segments": str(folder / "rated")}
    settings = {"data": data, "model": {"clusters": 128}, "train": {"seed": seed, "segment_epochs": 2}}
    snapshot = take_snapshot(load_config(json.dumps(settings)), str(folder / "work"))
    dataset = preprocess(snapshot)
    training = train(snapshot, dataset, launch=lambda uri, _: work(Job.read(uri), Cluster()))
    assert training.fine_tuning
    job = make_job(snapshot, dataset)
    video, tuned = (load_model(job.path(phase.weights)) for phase in (training.main, training.fine_tuning))
    reader = snapshot.reader(dataset)
    evaluator = SegmentEvaluator(reader, reader.ratings.rated(reader.videos("test")))
    results = replace(evaluator, whole_video=True).evaluate([KerasScorer(video)])
    results += evaluator.evaluate([KerasScorer(video), KerasScorer(video, tuned)])
    results += SegmentEvaluator(reader, reader.ratings.rated(reader.videos("train"))).evaluate([KerasScorer(video)])
    return [each.metrics()["segment_map"] for each in results]


def main(real_frames: str | None = None, seeds: int = 3, apart: bool = False) -> None:
    """On planted segments or, given a pattern of real frame-level records, on videos spliced from those."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    sources = records_in(real_frames) if real_frames else None
    rows = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as name:
            data = spliced(Path(name), seed, sources, apart) if sources else planted(Path(name), seed)
            rows.append(figures(Path(name), data, seed))
    print("seed  whole video  video labels  fine-tuned  train side, before")
    for label, row in [*enumerate(rows), ("mean", np.mean(rows, axis=0))]:
        print(f"{label:<4}" + "".join(f"{value:13.4f}" for value in row))


if __name__ == "__main__":
    typer.run(main)
