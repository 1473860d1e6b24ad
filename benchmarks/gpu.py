"""Training rates on JAX's default device, beside their ceilings. It needs no TensorFlow, no network and no data."""

import tempfile
from pathlib import Path
from typing import Annotated

import jax
import typer
from tabulate import tabulate

from benchmarks.records import generate
from benchmarks.training import MODELS, Model, beside_ceiling, job_for

TARGETS: dict[Model, int] = {"dbof": 220_000, "nextvlad": 30_000}
"""Videos a second on one H100."""
TOY_MODEL = {"clusters": 4, "hidden": 8}


def main(
    batch_size: int = 1024,
    steps: int = 300,
    shards: int = 32,
    videos: int = 250,
    toy: Annotated[bool, typer.Option("--toy", help="Tiny models, batches and data, to show that it runs.")] = False,
) -> None:
    """Prints each model's videos a second over STEPS steps. It generates its records in a temporary folder."""
    if toy:
        batch_size = 2
        steps = 2
        shards = 2
        videos = 10
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        jax.config.update("jax_compilation_cache_dir", f"{scratch}/compiled")  # each step is timed twice
        records = generate(Path(scratch), shards, videos)
        for model, target in TARGETS.items():
            settings = MODELS[model] | TOY_MODEL if toy else MODELS[model]
            job = job_for(records, Path(scratch, "work"), settings, "jax", batch_size, steps)
            rows.append({"model": model, **beside_ceiling(job), "target on an H100": target})
    size = "toy" if toy else "full"
    print(f"{jax.device_count()} × {jax.devices()[0].device_kind}, {size} size, batch {batch_size}\n")
    print(tabulate(rows, "keys", "github", ".2f"))


if __name__ == "__main__":
    typer.run(main)
