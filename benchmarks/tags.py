"""Tags on real videos: precision and recall at the fitted thresholds, and the search for wrong labels."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.csv
import typer
from tabulate import tabulate

import filmgate
from benchmarks.records import records_in
from benchmarks.running import run
from filmgate.sources.records.decode import Record
from filmgate.sources.records.encode import write_shard

app = typer.Typer(help=__doc__)


def _write_config(train: Path, test: Path, vocabulary: Path, workdir: Path) -> str:
    data = {"train": str(train.resolve()), "test": str(test.resolve()), "vocabulary": str(vocabulary.resolve())}
    workdir.mkdir(parents=True, exist_ok=True)
    path = workdir / "config.yaml"
    path.write_text(json.dumps({"data": data}))
    return str(path)


@app.command()
def thresholds(train: Path, test: Path, vocabulary: Path, workdir: Path, seed: int = 0) -> None:
    """The tags' precision and recall, with and without `tags.precision`. TRAIN and TEST are folders of shards."""
    config = _write_config(train, test, vocabulary, workdir)
    videos = records_in(test)
    true_labels = sum(len(video.labels) for video in videos)
    seed_setting = [f"train.seed={seed}"] if seed else []
    rows = []
    for wanted_precision in ("null", "0.9"):
        result = run(config, workdir, f"tags.precision={wanted_precision}", *seed_setting)
        tagged_videos = filmgate.load(result["model"]).tag(test)
        given = 0
        right = 0
        untagged = 0
        for tagged, video in zip(tagged_videos, videos, strict=True):
            classes = {tag["class"] for tag in tagged["tags"]}
            given += len(classes)
            right += len(classes.intersection(video.labels))
            if not classes:
                untagged += 1
        rows.append((wanted_precision, right / given, right / true_labels, untagged / len(videos)))
    print(tabulate(rows, ["tags.precision", "precision", "recall", "videos with no tag"], "github", floatfmt=".3f"))


def swap_labels(videos: list[Record], share: float, seed: int) -> tuple[list[Record], set[tuple[str, int]]]:
    """The videos with a share of their labels swapped, and the video id and class of each label that is now wrong."""
    rng = np.random.default_rng(seed)
    all_labels = np.concatenate([video.labels for video in videos])
    swapped_videos = []
    wrong: set[tuple[str, int]] = set()
    for video in videos:
        labels = {int(rng.choice(all_labels)) if rng.random() < share else label for label in video.labels}
        wrong.update((video.id, label) for label in labels.difference(video.labels))
        swapped_videos.append(replace(video, labels=tuple(sorted(labels))))
    return swapped_videos, wrong


@app.command()
def swapped(train: Path, test: Path, vocabulary: Path, workdir: Path, share: float = 0.05, seed: int = 0) -> None:
    """Swaps a share of the training labels, and counts how many of them the report lists as suspect.

    Each is swapped for one drawn from the other labels, which keeps them plausible.
    """
    videos, wrong = swap_labels(records_in(train), share, seed)
    shard = workdir / "swapped.tfrecord"
    config = _write_config(shard, test, vocabulary, workdir)
    write_shard(shard, videos)
    report_folder = Path(run(config, workdir)["report"]).with_suffix("")
    suspects = pyarrow.csv.read_csv(report_folder / "suspects.csv").to_pylist()
    for count in (100, 1000):
        caught = sum((row["id"], row["class"]) in wrong for row in suspects[:count])
        print(f"Of the {count} most suspect labels, {caught} were swapped, of {len(wrong):,} in all")


@app.command()
def planted(features: Path, workdir: Path, clips: int = 300, wrong: int = 10, plantings: int = 3) -> None:
    """Gives some clips another class, and counts how many of them are among the report's first 20 suspects.

    FEATURES is a folder that `filmgate extract` wrote, with one class for each clip. Each planting draws its own clips.
    """
    with (features / "videos.csv").open() as file:
        all_rows = list(csv.DictReader(file))
    classes = sorted({row["labels"] for row in all_rows})
    for seed in range(plantings):
        rng = np.random.default_rng(seed)
        rows = [dict(all_rows[place]) for place in rng.permutation(len(all_rows))[:clips]]
        for row in rows[:wrong]:
            row["labels"] = rng.choice([name for name in classes if name != row["labels"]])

        project = workdir / str(seed)
        shutil.copytree(features, project / "features", dirs_exist_ok=True)
        with (project / "features" / "videos.csv").open("w") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        config = project / "config.yaml"
        config.write_text(json.dumps({"data": {"train": "features"}}))

        report_folder = Path(run(str(config), project / "work")["report"]).with_suffix("")
        suspects = pyarrow.csv.read_csv(report_folder / "suspects.csv")["id"].to_pylist()
        caught = {row["id"] for row in rows[:wrong]}.intersection(suspects[:20])
        print(f"Planting {seed}: {len(caught)} of {wrong} among the first 20 of {len(suspects)} suspects")


if __name__ == "__main__":
    app()
