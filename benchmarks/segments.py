"""Segment mAP of a video's own prediction, of a model trained on video labels, and of that model fine-tuned."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks.records import records_in
from benchmarks.stages import snapshot_with, train_here, trained_model
from filmgate.components.preprocess.sides import RATED, TEST, TRAIN, VALIDATE, assign_splits
from filmgate.components.preprocess.stage import preprocess
from filmgate.config.data import DataConfig
from filmgate.data.video import SEGMENT_FRAMES, Rating, id_hash
from filmgate.registry.documents import Shares
from filmgate.sources.records.decode import Record
from filmgate.sources.records.encode import write_shard
from filmgate.sources.synthetic import SyntheticVideos
from filmgate.tasks.segments.judging import SegmentEvaluator

FRACTIONS = {"validate_fraction": 0.15, "test_fraction": 0.3}
DEALING_ORDER = [TRAIN, TEST, TRAIN, VALIDATE, TRAIN, TEST, TRAIN]


def write_planted(folder: Path, seed: int) -> int:
    """Writes generated videos to the subfolders `labelled` and `rated`. Returns the number of classes."""
    synthetic = SyntheticVideos(seed=seed)
    synthetic.write(folder / "labelled", "labelled", 1, 1000)
    synthetic.write(folder / "rated", "rated", 1, 1000, rated=True)
    return synthetic.classes


def write_spliced(folder: Path, seed: int, sources: Sequence[Record], apart: bool) -> int:
    """Writes videos spliced from `sources` to the subfolders `labelled` and `rated`. Returns the number of classes.

    Each source video feeds one split alone. The classes are renumbered from 0.
    With `apart`, the labelled and the rated training videos each come from their own half of the sources.
    """
    rng = np.random.default_rng(seed)
    classes = sorted({label for video in sources for label in video.labels})
    pools = _deal(sources, rng)

    def videos(name: str, count: int, rated: bool) -> Iterator[Record]:
        ids = [f"{name}-{number}" for number in range(count)]
        hashes = np.array([id_hash(video_id) for video_id in ids], np.uint64)
        sides = assign_splits(hashes, RATED, DataConfig(train=(name,)), Shares(**FRACTIONS))
        for video_id, side in zip(ids, sides, strict=True):
            pool = pools[side]
            if apart and side == TRAIN:
                pool = pool[1::2] if rated else pool[::2]
            yield _splice(video_id, pool, classes, rng, rated)

    for name, count in (("labelled", 1000), ("rated", 600)):
        (folder / name).mkdir()
        write_shard(folder / name / "shard.tfrecord", videos(name, count, rated=name == "rated"))
    return len(classes)


def _deal(sources: Sequence[Record], rng: np.random.Generator) -> dict[int, list[Record]]:
    """Each split's source videos. They are dealt in turn within each class, so that rare classes reach every split."""
    shuffled = [sources[number] for number in rng.permutation(len(sources))]
    by_class = sorted(shuffled, key=lambda video: video.labels[::-1])
    pools = defaultdict(list)
    for turn, video in enumerate(by_class):
        pools[DEALING_ORDER[turn % len(DEALING_ORDER)]].append(video)
    return pools


def _splice(video_id: str, pool: list[Record], classes: list[int], rng: np.random.Generator, rated: bool) -> Record:
    """Three clips of 10 to 25 seconds. If `rated`, every segment is rated for each class of the video."""
    clips = []
    segment_labels: list[set[int]] = []
    for number in rng.choice(len(pool), 3, replace=False):
        source = pool[number]
        segments = int(rng.integers(2, 6))
        length = segments * SEGMENT_FRAMES
        start = rng.integers(len(source.frames) - length + 1)
        clips.append(source.frames[start : start + length])
        clip_labels = {classes.index(label) for label in source.labels}
        segment_labels += [clip_labels] * segments
    labels = tuple(sorted(set.union(*segment_labels)))
    ratings = []
    if rated:
        for segment, present in enumerate(segment_labels):
            ratings += [Rating(segment * SEGMENT_FRAMES, SEGMENT_FRAMES, label, label in present) for label in labels]
    return Record(video_id, pool[0].layout, np.concatenate(clips), labels=labels, ratings=tuple(ratings))


def segment_maps(folder: Path, classes: int, seed: int) -> list[float]:
    """Trains on the videos in `folder`, and returns the segment mAP for each column of the table."""
    from filmgate.models import load_model
    from filmgate.tasks.scorer import KerasScorer

    data = {"train": str(folder / "labelled"), "segments": str(folder / "rated"), "num_classes": classes, **FRACTIONS}
    train = {"seed": seed, "segment_epochs": 2}
    snapshot = snapshot_with(folder / "work", data=data, model={"clusters": 128}, train=train)
    dataset = preprocess(snapshot)
    training = train_here(snapshot, dataset)
    assert training.fine_tuning
    model = trained_model(snapshot, training)
    tuned = load_model(snapshot.folder("training", training.fingerprint, training.fine_tuning.weights))

    reader = snapshot.reader(dataset)
    on_test = SegmentEvaluator(reader, reader.ratings.rated(reader.videos("test")))
    on_train = SegmentEvaluator(reader, reader.ratings.rated(reader.videos("train")))
    columns = replace(on_test, whole_video=True).evaluate([KerasScorer(model)])
    columns += on_test.evaluate([KerasScorer(model), KerasScorer(model, tuned)])
    columns += on_train.evaluate([KerasScorer(model)])
    return [results.metrics()["segment_map"] for results in columns]


def main(real_frames: str | None = None, seeds: int = 3, apart: bool = False) -> None:
    """Segment mAP on planted segments or, given a pattern of real frame-level records, on videos spliced from those."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    sources = records_in(real_frames) if real_frames else None
    rows = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            classes = write_spliced(folder, seed, sources, apart) if sources else write_planted(folder, seed)
            rows.append(segment_maps(folder, classes, seed))
    print("seed  whole video  video labels  fine-tuned  train side, before")
    for label, row in [*enumerate(rows), ("mean", np.mean(rows, axis=0))]:
        print(f"{label:<4}" + "".join(f"{value:13.4f}" for value in row))


if __name__ == "__main__":
    typer.run(main)
