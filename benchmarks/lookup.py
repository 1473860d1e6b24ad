"""The lookup recipe beside its dense twin and the default, on real records: GAP, export size and CPU latency."""

import timeit
from pathlib import Path

import numpy as np
import typer
from tabulate import tabulate

from benchmarks.running import recipe, run
from filmgate.data.fields import VideoBatch
from filmgate.inference.export import LoadedExport
from filmgate.registry.stored_model import EXPORT, StoredModel


def milliseconds(served: LoadedExport, width: int, videos: int) -> float:
    """The median of 50 calls."""
    clips = VideoBatch(np.random.default_rng(0).standard_normal((videos, 1, width), np.float32), np.ones(videos))
    return 1000 * float(np.median(timeit.repeat(lambda: served.outputs(clips), number=1, repeat=50)))


def main(train: Path, test: Path, vocabulary: Path, workdir: Path) -> None:
    """TRAIN and TEST are folders of shards."""
    data, rows = [f"data.train={train}", f"data.test={test}", f"data.vocabulary={vocabulary}"], []
    for name, *changes in (["video-level"], ["lookup", "model.lookup=null"], ["lookup"]):
        result = run(recipe(name), workdir, *data, *changes)
        model = StoredModel(result["model"])
        size = sum(path.stat().st_size for path in Path(model.path(EXPORT)).rglob("*") if path.is_file())
        served = LoadedExport(model)
        times = {f"ms for {count}": milliseconds(served, model.card.layout.width, count) for count in (1, 256)}
        label = " ".join([name, *changes])
        rows.append({"recipe": label, "test GAP": result["metrics"]["gap"], "export, MB": size / 1e6, **times})
    print(tabulate(rows, "keys", "github", floatfmt=".4f"))


if __name__ == "__main__":
    typer.run(main)
