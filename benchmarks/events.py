"""Event spotting: what the displacement head adds, and whether memory grows with the number of videos."""

import csv
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import typer

from benchmarks.memory import peak_private_megabytes
from benchmarks.records import records_in
from benchmarks.stages import snapshot_with, train_here, trained_model
from filmgate.components.preprocess.stage import preprocess
from filmgate.components.train.stage import make_job
from filmgate.config.data import SPLITS
from filmgate.data.timed_labels import NONE, TimedLabel
from filmgate.inference.reading import VideoReader
from filmgate.runs.manifests import Snapshot
from filmgate.sources.soccernet import CLASSES, FRAME_RATE
from filmgate.tasks.judging import evaluators_for

T = TypeVar("T")
LabelledVideo = tuple[np.ndarray, list[TimedLabel]]
"""A video's frames, [frames, width], and its events."""

CUT_TASK = {"type": "spotting", "frame_rate": 1, "chunk_seconds": 48, "chunks_per_minute": 2}
VARIANTS: dict[str, dict[str, Any]] = {
    "with displacement": {},
    "without": {"displacement": False},
    "without, radius 0": {"displacement": False, "radius_seconds": 0},
}
EVENTS_PER_HOUR = 120

app = typer.Typer(add_completion=False)


def write_split(folder: Path, split: str, videos: Iterable[LabelledVideo]) -> str:
    """Writes an array for each video, and a table of their events. Returns the table's path."""
    path = folder / f"{split}.csv"
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "events"])
        for number, (frames, events) in enumerate(videos):
            video_id = f"{split}-{number}"
            np.save(folder / f"{video_id}.npy", frames)
            cell = "; ".join(f"{seconds:.3f} {label}" for seconds, label in events)
            table.writerow([video_id, cell or NONE])
    return str(path)


def spliced(pool: Sequence[np.ndarray], rng: np.random.Generator) -> LabelledVideo:
    """About 17 minutes at a frame a second: 40 clips of 10 to 40 seconds, each from another video than the last."""
    clips = []
    for source in np.cumsum(rng.integers(1, len(pool), 40)) % len(pool):
        frames = pool[source]
        length = min(int(rng.integers(10, 41)), len(frames))
        start = rng.integers(len(frames) - length + 1)
        clips.append(frames[start : start + length])
    cut_times = np.cumsum([len(clip) for clip in clips[:-1]]).tolist()
    return np.concatenate(clips), [TimedLabel(seconds, "cut") for seconds in cut_times]


def write_spliced(folder: Path, sources: Sequence[np.ndarray], seed: int) -> dict[str, str]:
    """Writes each split's videos, spliced from its own share of `sources`. Returns the config's `data` section."""
    rng = np.random.default_rng(seed)
    edges = [int(0.65 * len(sources)), int(0.75 * len(sources))]
    shares = np.split(rng.permutation(len(sources)), edges)
    data: dict[str, str] = {}
    for split, share, count in zip(SPLITS, shares, (100, 5, 20), strict=True):
        pool = [sources[number] for number in share]
        data[split] = write_split(folder, split, (spliced(pool, rng) for _ in range(count)))
    return data


def tight_map(snapshot: Snapshot) -> float:
    """Trains a snapshot's model, and returns its tight average-mAP on the test split."""
    from filmgate.tasks.scorer import KerasScorer

    dataset = preprocess(snapshot)
    fields = make_job(snapshot, dataset).fields
    model = trained_model(snapshot, train_here(snapshot, dataset))
    reader = snapshot.reader(dataset)
    [evaluator] = evaluators_for(fields, reader, reader.videos("test"))
    [results] = evaluator.evaluate([KerasScorer(model)])
    return results.metrics()["events/average_map_tight"]


def score_variants(folder: Path, data: dict[str, str], seed: int, epochs: int) -> list[float]:
    """The `tight_map` of each of `VARIANTS`."""
    scores = []
    for variant in VARIANTS.values():
        snapshot = snapshot_with(
            folder / "work",
            data=data,
            outputs={"events": CUT_TASK | variant},
            model={"channels": [64, 64], "input_dropout": 0},
            train={"seed": seed, "epochs": epochs},
        )
        scores.append(tight_map(snapshot))
    return scores


@app.command()
def cuts(real_frames: str, seeds: int = 2, epochs: int = 4) -> None:
    """Tight average-mAP on videos spliced from frame-level records. Each source video feeds one split alone."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    sources = [video.frames for video in records_in(real_frames)]
    rows = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            data = write_spliced(folder, sources, seed)
            rows.append(score_variants(folder, data, seed, epochs))
    print("seed" + "".join(f"{name:>20}" for name in VARIANTS))
    for label, row in [*enumerate(rows), ("mean", np.mean(rows, axis=0))]:
        print(f"{label:<4}" + "".join(f"{value:20.4f}" for value in row))


def hour_of_noise(width: int, rng: np.random.Generator) -> LabelledVideo:
    """An hour of random frames, in which each event raises its class's feature for one frame."""
    frames = rng.standard_normal((3600 * FRAME_RATE, width), np.float32)
    rows = rng.integers(len(frames), size=EVENTS_PER_HOUR)
    classes = rng.integers(len(CLASSES), size=EVENTS_PER_HOUR)
    frames[rows, classes % width] += 8
    events = [TimedLabel(row / FRAME_RATE, CLASSES[label]) for row, label in zip(rows, classes, strict=True)]
    return frames, events


def write_hours(folder: Path, videos: int, width: int) -> dict[str, str]:
    """Writes hour-long videos, a fifth of them for each held-out split. Returns the config's `data` section."""
    rng = np.random.default_rng(0)
    held_out = videos // 5
    data: dict[str, str] = {}
    for split, count in zip(SPLITS, (videos - 2 * held_out, held_out, held_out), strict=True):
        data[split] = write_split(folder, split, (hour_of_noise(width, rng) for _ in range(count)))
    return data


def stage_peaks(videos: int, width: int) -> dict[str, float]:
    """Each stage's peak private megabytes, on so many hour-long videos.

    Every stage runs in this one process, so a later peak includes the libraries that earlier stages loaded.
    """
    os.environ["KERAS_BACKEND"] = "tensorflow"
    peaks = {}

    def measured(stage: str, function: Callable[..., T], *arguments: Any) -> T:
        with peak_private_megabytes() as peak:
            result = function(*arguments)
        peaks[stage] = peak()
        return result

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data = write_hours(folder, videos, width)
        snapshot = snapshot_with(
            folder / "work",
            data=data,
            outputs={"events": {"type": "spotting"}},
            model={"channels": [32, 32]},
            train={"epochs": 1},
        )
        dataset = measured("preprocess", preprocess, snapshot)
        training = measured("train", train_here, snapshot, dataset)

        # Imported only now, so that the earlier peaks do not include them.
        from filmgate.components.evaluate.stage import evaluate
        from filmgate.registry.stored_model import StoredModel
        from filmgate.tasks.events.prediction import predict_events

        evaluation = measured("evaluate", evaluate, snapshot, dataset, training)
        model = StoredModel(snapshot.folder("models", evaluation.model))
        reader = VideoReader(model.card)
        test_videos = reader.read(reader.find([data["test"]]))
        measured("predict", predict_events, model, test_videos, str(folder / "results"))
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
