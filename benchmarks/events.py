"""Event spotting: what the displacement head adds, and whether memory grows with the number of videos."""

import csv
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import typer

from benchmarks.memory import peak_private_megabytes
from benchmarks.records import records_in
from filmgate.components.preprocess.stage import preprocess
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.components.train.stage import make_job, train
from filmgate.components.train.worker import Job, work
from filmgate.config import load_config
from filmgate.config.data import SPLITS
from filmgate.data.timed_labels import TimedLabel
from filmgate.hardware.cluster import Cluster
from filmgate.inference.reading import VideoReader
from filmgate.runs.manifests import Snapshot
from filmgate.sources.soccernet import CLASSES, FRAME_RATE
from filmgate.tasks.judging import evaluators_for

T = TypeVar("T")
Labelled = tuple[np.ndarray, list[TimedLabel]]

VARIANTS: dict[str, dict[str, Any]] = {
    "with displacement": {},
    "without": {"displacement": False},
    "without, radius 0": {"displacement": False, "radius_seconds": 0},
}

app = typer.Typer(add_completion=False)


def write_split(folder: Path, split: str, count: int, make: Callable[[], Labelled]) -> str:
    with (folder / f"{split}.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "events"])
        for name in (f"{split}-{number}" for number in range(count)):
            frames, marks = make()
            np.save(folder / f"{name}.npy", frames)
            table.writerow([name, "; ".join(f"{seconds:.3f} {label}" for seconds, label in marks) or "-"])
    return file.name


def spliced(pool: Sequence[np.ndarray], rng: np.random.Generator) -> Labelled:
    """About 17 minutes at a frame a second: 40 clips of 10 to 40 seconds, each from another video than the last."""
    clips = []
    for source in np.cumsum(rng.integers(1, len(pool), 40)) % len(pool):
        length = min(int(rng.integers(10, 41)), len(pool[source]))
        clips.append(pool[source][rng.integers(len(pool[source]) - length + 1) :][:length])
    return np.concatenate(clips), [
        TimedLabel(at, "cut") for at in np.cumsum([len(clip) for clip in clips[:-1]]).tolist()
    ]


def snapshot_of(folder: Path, **settings: Any) -> Snapshot:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    return take_snapshot(load_config(json.dumps(settings)), str(folder / "work"))


def work_here(job: str, workers: int) -> None:
    work(Job.read(job), Cluster())


def tight_map(snapshot: Snapshot) -> float:
    from filmgate.models import load_model
    from filmgate.tasks.scorer import KerasScorer

    dataset = preprocess(snapshot)
    job, training = make_job(snapshot, dataset), train(snapshot, dataset, work_here)
    reader = snapshot.reader(dataset)
    [evaluator] = evaluators_for(job.fields, reader, reader.videos("test"))
    [results] = evaluator.evaluate([KerasScorer(load_model(job.path(training.main.weights)))])
    return results.metrics()["events/average_map_tight"]


@app.command()
def cuts(real_frames: str, seeds: int = 2, epochs: int = 4) -> None:
    """Tight average-mAP on videos spliced from frame-level records. Each source video feeds one split alone."""
    sources, rows = [video.frames for video in records_in(real_frames)], []
    for seed in range(seeds):
        rng, data = np.random.default_rng(seed), {}
        shares = np.split(rng.permutation(len(sources)), [int(0.65 * len(sources)), int(0.75 * len(sources))])
        with tempfile.TemporaryDirectory() as name:
            for split, share, count in zip(SPLITS, shares, (100, 5, 20), strict=True):
                pool = [sources[at] for at in share]
                data[split] = write_split(Path(name), split, count, lambda: spliced(pool, rng))  # noqa: B023
            task = {"type": "spotting", "frame_rate": 1, "chunk_seconds": 48, "chunks_per_minute": 2}
            model = {"channels": [64, 64], "input_dropout": 0}
            settings = {"data": data, "model": model, "train": {"seed": seed, "epochs": epochs}}
            outputs = ({"events": task | variant} for variant in VARIANTS.values())
            rows.append([tight_map(snapshot_of(Path(name), outputs=each, **settings)) for each in outputs])
    print("seed" + "".join(f"{name:>20}" for name in VARIANTS))
    for label, row in [*enumerate(rows), ("mean", np.mean(rows, axis=0))]:
        print(f"{label:<4}" + "".join(f"{value:20.4f}" for value in row))


def hour(width: int, rng: np.random.Generator) -> Labelled:
    """Noise, in which each of 120 events lights its class's feature."""
    frames = rng.standard_normal((3600 * FRAME_RATE, width), np.float32)
    times, classes = rng.integers(len(frames), size=120), rng.integers(len(CLASSES), size=120)
    frames[times, classes % width] += 8
    return frames, [TimedLabel(at / FRAME_RATE, CLASSES[label]) for at, label in zip(times, classes, strict=True)]


def stage_peaks(videos: int, width: int) -> dict[str, float]:
    """Every stage runs in this one process, so a later peak includes the libraries that earlier stages loaded."""
    rng, peaks = np.random.default_rng(0), {}

    def measured(stage: str, function: Callable[..., T], *arguments: Any) -> T:
        with peak_private_megabytes() as peak:
            result = function(*arguments)
        peaks[stage] = peak()
        return result

    with tempfile.TemporaryDirectory() as name:
        counts = zip(SPLITS, (videos - 2 * (videos // 5), videos // 5, videos // 5), strict=True)
        data = {split: write_split(Path(name), split, count, lambda: hour(width, rng)) for split, count in counts}
        outputs, model = {"events": {"type": "spotting"}}, {"channels": [32, 32]}
        snapshot = snapshot_of(Path(name), data=data, outputs=outputs, model=model, train={"epochs": 1})
        dataset = measured("preprocess", preprocess, snapshot)
        training = measured("train", train, snapshot, dataset, work_here)

        from filmgate.components.evaluate.stage import evaluate
        from filmgate.registry.stored_model import StoredModel
        from filmgate.tasks.events.prediction import predict_events

        stored = StoredModel(
            snapshot.folder("models", measured("evaluate", evaluate, snapshot, dataset, training).model)
        )
        reader = VideoReader(stored.card)
        measured("predict", predict_events, stored, reader.read(reader.find([data["test"]])), f"{name}/results")
    return peaks


@app.command()
def memory(width: int = 512) -> None:
    """Peak private megabytes of each stage, for 10 and for 100 hour-long videos, each in a fresh process."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = {videos: pool.submit(stage_peaks, videos, width).result() for videos in (10, 100)}
    print("videos" + "".join(f"{stage:>12}" for stage in rows[10]))
    for videos, peaks in rows.items():
        print(f"{videos:<6}" + "".join(f"{peak:12.0f}" for peak in peaks.values()))


if __name__ == "__main__":
    app()
