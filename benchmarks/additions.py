"""What each model or setting gains and costs, on 15% of a data set's training videos. It reads no test video."""

from typing import Literal

import typer
from tabulate import tabulate

from benchmarks.running import recipe
from filmgate.config import load_config
from filmgate.experiments.trial import Trial

FOR_BOTH = {"none": [], "shortcut": ["model.shortcut=true"]}
ADDITIONS = {
    "yt8m": FOR_BOTH,
    "audioset": {**FOR_BOTH, "transformer": ["model.type=transformer"], "mean frame": ["model.type=mlp"]},
}
"""For each data set, each row's name and its overrides of the config."""


def main(data: Literal["yt8m", "audioset"], train: str, vocabulary: str, workdir: str) -> None:
    """Prints each addition's validation scores, size and training time.

    TRAIN is a pattern. Trainings that WORKDIR already has are not repeated.
    """
    # The recipe names test files, which are not opened, so no test split is carved out of TRAIN.
    data_settings = [f"data.train={train}", f"data.vocabulary={vocabulary}", "data.validate_fraction=0.15"]
    rows = []
    for name, settings in ADDITIONS[data].items():
        config = load_config(recipe("video-level"), [*data_settings, "model.neighbours=false", *settings])
        run = Trial.prepare(config, workdir).train()
        scores = run.scores().values
        videos = run.job.dataset.videos["train"]
        seconds = sum(videos / epoch.videos_per_second for epoch in run.training.main.history)
        parameters = f"{run.training.parameters / 1e6:.1f}M"
        rows.append([name, scores["gap"], scores["map_all"], parameters, round(seconds)])
    print(tabulate(rows, ["", "GAP", "map_all", "parameters", "seconds of steps"], "github", floatfmt=".4f"))


if __name__ == "__main__":
    typer.run(main)
