"""What each model or setting gains and costs, on 15% of a data set's training videos. It reads no test video."""

from typing import Literal

import typer
from tabulate import tabulate

from benchmarks.running import recipe
from filmgate.config import load_config
from filmgate.experiments.trial import Trial

FOCAL = "model.loss.negative_focus=1"
SHARED = {
    "default": [],
    "asymmetric loss": [FOCAL],
    "class balance": ["train.class_balance=0.5"],
}
ADDITIONS = {
    "yt8m": SHARED
    | {"shortcut, asymmetric loss and more decay": ["model.shortcut=true", FOCAL, "train.weight_decay=3.2"]},
    "audioset": SHARED
    | {
        "shortcut": ["model.shortcut=true"],
        "transformer": ["model.type=transformer"],
        "mean frame": ["model.type=mlp"],
    },
}


def main(data: Literal["yt8m", "audioset"], train: str, vocabulary: str, workdir: str) -> None:
    """TRAIN is a pattern. Trainings that WORKDIR already has are not repeated."""
    # The recipe names test files, which are not opened, so no test split is carved out of TRAIN.
    given = [f"data.train={train}", f"data.vocabulary={vocabulary}", "data.validate_fraction=0.15"]
    rows = []
    for name, settings in ADDITIONS[data].items():
        run = Trial.prepare(load_config(recipe("video-level"), [*given, *settings]), workdir).train()
        scores, history = run.scores().values, run.training.main.history
        seconds = sum(run.job.dataset.videos["train"] / epoch.videos_per_second for epoch in history)
        rows.append([name, scores["gap"], scores["map_all"], f"{run.training.parameters / 1e6:.1f}M", round(seconds)])
    print(tabulate(rows, ["", "GAP", "map_all", "parameters", "seconds of steps"], "github", floatfmt=".4f"))


if __name__ == "__main__":
    typer.run(main)
