"""Arrays and a CSV whose outcomes depend on the video and on its facts, and the models that see one or both."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
import yaml
from tabulate import tabulate

from benchmarks.running import recipe, run
from filmgate.data.layout import Feature, Layout
from filmgate.data.video import Value
from filmgate.sources.records.decode import Record
from filmgate.sources.synthetic import SyntheticVideos

GENERATOR = SyntheticVideos(classes=10, layout=Layout("video", (Feature("features", 64, False),)))
COLUMNS = ["id", "labels", "budget", "region", "sponsored", "views", "hit", "audience"]
REGION_APPEAL = {"north": -1.0, "south": 0.0, "east": 0.5, "west": 1.0}
AUDIENCES = ("small", "middling", "large")


def with_side_fields(videos: Iterable[Record], seed: int = 0) -> Iterator[Record]:
    """Gives each video facts (`budget`, `region`, `sponsored`) and outcomes that depend on them and on its classes.

    The outcomes are `views`, `hit` and `audience`. A tenth of the values are missing.
    """
    rng = np.random.default_rng(seed)
    for video in videos:
        budget = rng.standard_normal()
        region = str(rng.choice(list(REGION_APPEAL)))
        sponsored = int(rng.integers(2))
        content = sum(1 if label % 2 else -1 for label in video.labels)
        appeal = content + budget + REGION_APPEAL[region] + sponsored / 2 + 0.2 * rng.standard_normal()
        fields: dict[str, Value] = {
            "budget": 5000 + 1000 * budget,
            "region": region,
            "sponsored": sponsored,
            "views": 100 + 10 * appeal,
            "hit": int(appeal > 0),
            "audience": AUDIENCES[int(np.digitize(appeal, [-1, 1]))],
        }
        kept = {key: value for key, value in fields.items() if rng.random() > 0.1}
        yield replace(video, fields=kept)


def generate(folder: Path) -> None:
    """Writes train.csv, test.csv and an array for each video to a new folder."""
    folder.mkdir(parents=True)
    for seed, (split, count) in enumerate({"train": 5000, "test": 1000}.items()):
        with (folder / f"{split}.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, COLUMNS)
            table.writeheader()
            for video in with_side_fields(GENERATOR.videos(split, count), seed):
                np.save(folder / video.id, video.frames[0])
                labels = " ".join(map(str, video.labels))
                table.writerow({"id": video.id, "labels": labels, **video.fields})


def compare_models(folder: Path) -> None:
    """Trains on the fields alone, on the video alone and on both, and prints each model's test scores."""
    both = yaml.safe_load(Path(recipe("fields")).read_text())
    both["data"] |= {split: str(folder.resolve() / f"{split}.csv") for split in ("train", "test")}
    data_without_frames = both["data"] | {"records": {"kind": "fields"}}
    configs = {
        "fields alone": both | {"data": data_without_frames},
        "video alone": both | {"inputs": {}},
        "both": both,
    }
    workdir = folder / "work"
    rows = []
    for name, config in configs.items():
        text = yaml.safe_dump(config, sort_keys=False)
        metrics = run(text, workdir, f"registry={workdir / name}")["metrics"]
        scores = {key: metrics[key] for key in ("views/r2", "hit/ap", "audience/top_1")}
        rows.append({"model": name, **scores})
    print(tabulate(rows, "keys", "github", floatfmt=".3f"))


def main(folder: Path, compare: bool = False) -> None:
    """Writes the data of recipes/fields.yaml to FOLDER. With --compare, also trains the three models."""
    if not folder.exists():
        generate(folder)
    if compare:
        compare_models(folder)
    else:
        print(f"The data is in {folder}")


if __name__ == "__main__":
    typer.run(main)
