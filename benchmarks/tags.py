"""Tags on real video-level records: precision and recall at the fitted thresholds, and the search for wrong labels."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.csv
import typer
from tabulate import tabulate

import filmgate
from benchmarks.records import records_in
from benchmarks.running import run
from filmgate.sources.records.encode import write_shard

app = typer.Typer(help=__doc__)


def _config(train: Path, test: Path, vocabulary: Path, workdir: Path) -> str:
    data = {"train": train, "test": test, "vocabulary": vocabulary}
    workdir.mkdir(parents=True, exist_ok=True)
    (path := workdir / "config.yaml").write_text(json.dumps({"data": {k: str(x.resolve()) for k, x in data.items()}}))
    return str(path)


@app.command()
def thresholds(train: Path, test: Path, vocabulary: Path, workdir: Path, seed: int = 0) -> None:
    """TRAIN and TEST are folders of shards."""
    config, truth, rows = _config(train, test, vocabulary, workdir), records_in(test), []
    for precision in ("null", "0.9"):
        seeded = [f"train.seed={seed}"] if seed else []
        model = filmgate.load(run(config, workdir, f"tags.precision={precision}", *seeded)["model"])
        tags = [{tag["class"] for tag in each["tags"]} for each in model.tag(test)]
        right = sum(len(found.intersection(video.labels)) for found, video in zip(tags, truth, strict=True))
        shares = right / sum(map(len, tags)), right / sum(len(video.labels) for video in truth)
        rows.append((precision, *shares, tags.count(set()) / len(tags)))
    print(tabulate(rows, ["tags.precision", "precision", "recall", "videos with no tag"], "github", floatfmt=".3f"))


@app.command()
def swapped(train: Path, test: Path, vocabulary: Path, workdir: Path, share: float = 0.05, seed: int = 0) -> None:
    """Swaps a share of the training labels, each for one drawn from the other labels, which keeps them plausible."""
    videos, rng, wrong = records_in(train), np.random.default_rng(seed), set()
    pool = np.concatenate([video.labels for video in videos])
    for at, video in enumerate(videos):
        labels = {int(rng.choice(pool)) if rng.random() < share else label for label in video.labels}
        wrong |= {(video.id, label) for label in labels.difference(video.labels)}
        videos[at] = replace(video, labels=tuple(sorted(labels)))
    config = _config(workdir / "swapped.tfrecord", test, vocabulary, workdir)
    write_shard(workdir / "swapped.tfrecord", videos)
    result = run(config, workdir)
    table = pyarrow.csv.read_csv(Path(result["report"]).with_suffix("") / "suspects.csv").to_pylist()
    for count in (100, 1000):
        found = sum((row["id"], row["class"]) in wrong for row in table[:count])
        print(f"Of the {count} most suspect labels, {found} were swapped, of {len(wrong):,} in all")


if __name__ == "__main__":
    app()
