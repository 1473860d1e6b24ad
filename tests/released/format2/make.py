"""Makes the archives in this folder, and ../surface.txt, with the release c367952.

It runs on the code of that release, and not on today's:

    git worktree add ../release c367952 && make -C ../release install
    PYTHONPATH=../release ../release/.venv/bin/python -P tests/released/format2/make.py
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

os.environ.update(KERAS_BACKEND="tensorflow", TF_CPP_MIN_LOG_LEVEL="3")

import numpy as np
import tensorflow as tf
import yaml

from docs.config_reference import reference
from filmgate.cli.app import app
from filmgate.components.preprocess.stage import preprocess
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.components.train.engines import start_engine
from filmgate.components.train.stage import make_job
from filmgate.components.train.trainer import Trainer
from filmgate.config import load_config
from filmgate.config.loading import merge
from filmgate.data.layout import Feature, Layout
from filmgate.data.synthetic import SyntheticVideos
from filmgate.metrics import video_metrics
from filmgate.models import load_model
from filmgate.runtime.cluster import Cluster
from tests.encoders.clips import coloured, write_clip
from tests.encoders.tiny_encoders import write_encoder
from tests.released import surface

HERE = Path(__file__).parent
ROOT = Path("/tmp/filmgate-format2")

LAYOUT = Layout("frame", (Feature("rgb", 8, True), Feature("audio", 4, True)))
VIDEOS = SyntheticVideos(classes=6, layout=LAYOUT, shortest=6, longest=12, strength=4)
RECORDS = {
    "data": {"train": "train", "test": "test", "vocabulary": "vocabulary.csv", "validate_fraction": 0.15},
    "model": {"clusters": 8, "hidden": 8, "frames": 4},
    "train": {"epochs": 10, "batch_size": 16, "learning_rate": 0.03, "mode": "graph"},
    "gate": {"replicates": 100},
}
WEAK = {"train": {"epochs": 2, "learning_rate": 0.01}}
STRONG = {"train": {"segment_epochs": 1}}
REJECTED = {"defaults": 2, "train": {"epochs": 1, "learning_rate": 0.0001}}
HALF = {"train": {"epochs": 3, "ema": 0.5, "mixup": 0.2, "checkpoint_seconds": 0}}
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}
CLIPS = {
    "data": {"train": "clips", "validate_fraction": 0.2, "test_fraction": 0.3},
    "extract": {"encoder": "./encoder"},
    "train": {"epochs": 8, "learning_rate": 0.03, "batch_size": 8, "mode": "graph"},
    "gate": {"replicates": 100, "min_videos": 10},
}
CHUNKS = {"chunk_seconds": 8, "chunks_per_minute": 30}
GAMES = {
    "data": {"train": "league/train", "validate": "league/validate", "test": "league/test"},
    "outputs": {
        "actions": {"type": "spotting", "key": "Labels-v2.json", "radius_seconds": 0, "positive_share": 0.3, **CHUNKS},
        "shots": {"type": "segmentation", "key": "Labels-cameras.json", **CHUNKS},
    },
    "model": {"channels": [8, 8]},
    "train": {"epochs": 25, "batch_size": 8, "learning_rate": 0.03, "mode": "graph"},
}


def cli(*arguments):
    command = [sys.executable, "-P", "-m", "filmgate", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE).stdout


def write_config(folder, name, settings):
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(settings, sort_keys=False))
    return path


def run(folder, name, settings, status):
    config = write_config(folder, name, settings)
    answer = json.loads(cli("run", "--config", config, "--workdir", folder / "work", "--json"))
    assert answer["status"] == status, answer


def predict(folder, source, form, *options):
    output = folder / f"{form}{''.join(options)}.txt"
    model = folder / "work/registry"
    cli("predict", "--model", model, "--input", folder / source, "--output", output, "--format", form, *options)
    assert output.exists()


def stop_half_way(folder):
    """Leaves a checkpoint inside the second epoch, and the weights with which an unbroken training ends."""
    config = load_config(str(write_config(folder, "half", merge(RECORDS, HALF))))
    snapshot = take_snapshot(config, str(folder / "work"))
    job = make_job(snapshot, preprocess(snapshot))
    unbroken = Trainer(job.model_copy(update={"folder": str(ROOT / "unbroken")}), start_engine(job.config, Cluster()))
    np.savez(folder / "unbroken.npz", *unbroken.fit().best)
    trainer = Trainer(job, start_engine(job.config, Cluster()))
    batches = [trainer.make_batch(step) for step in range(11)]
    trainer.make_batch = batches.__getitem__
    try:
        trainer.fit()
    except IndexError:
        Path(job.path("job.json")).write_bytes(job.encode())
    assert list(Path(job.folder).glob("checkpoints/*/step-11.npz"))


def make_records(folder):
    VIDEOS.write(folder / "train", "train", 2, 80, rated=True)
    VIDEOS.write(folder / "test", "test", 1, 120, rated=True)
    VIDEOS.write_vocabulary(folder / "vocabulary.csv")
    run(folder, "weak", merge(RECORDS, WEAK), "pushed")
    run(folder, "strong", merge(RECORDS, STRONG), "pushed")
    run(folder, "rejected", merge(RECORDS, REJECTED), "rejected")
    stop_half_way(folder)
    predict(folder, "test", "scores")
    predict(folder, "test", "scores", "--segments")
    predict(folder, "test", "tags")


def make_clips(folder):
    """A project of video files, and the output of `extract` with one label corrected by its user."""
    write_encoder(folder / "encoder")
    for seed in range(45):
        colour = list(COLOURS)[seed % 3]
        write_clip(folder / f"clips/{colour}/{seed}.mp4", coloured(COLOURS[colour], 4, seed, 16, 16), rate=2)
    run(folder, "config", CLIPS, "pushed")
    predict(folder, "clips", "scores")
    predict(folder, "clips", "tags")
    cli("extract", "--input", folder / "clips", "--output", folder / "extracted", "--config", folder / "config.yaml")
    table = folder / "extracted/videos.csv"
    with table.open(newline="") as file:
        rows = list(csv.reader(file))
    rows[1][rows[0].index("labels")] = "green"
    with table.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def write_game(folder, rng):
    folder.mkdir(parents=True)
    labels = {"v2": [], "cameras": []}
    for half in (1, 2):
        frames = rng.normal(0, 0.2, (80, 3)).astype(np.float32)
        for start in range(0, 80, 20):
            at = start + int(rng.integers(20))
            kind, camera = rng.integers(2, size=2)
            frames[at, kind] += 3
            frames[start : start + 20, 2] += 2 * camera
            marks = {"v2": (at, ("Goal", "Foul")[kind]), "cameras": (start + 20, ("Main", "Close-up")[camera])}
            for name, (frame, label) in marks.items():
                labels[name].append({"gameTime": f"{half} - 00:00", "position": str(500 * frame), "label": label})
        np.save(folder / f"{half}_small.npy", frames)
    for name, annotations in labels.items():
        (folder / f"Labels-{name}.json").write_text(json.dumps({"annotations": annotations}))


def make_games(folder):
    rng = np.random.default_rng(0)
    for number, season in enumerate(["train", "train", "validate", "test"]):
        write_game(folder / "league" / season / f"game {number}", rng)
    run(folder, "config", GAMES, "pushed")
    predict(folder, "league/test", "tags")


def pack(name):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)

    # Logs name the folders of the machine that wrote them.
    shutil.rmtree(ROOT / name / "work/logs")
    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(ROOT / name, name, filter=anonymous)


def write_surface():
    lines = {*surface.commands(app), *surface.config_keys(reference())}
    lines.update(surface.functions(video_metrics, load_model))
    for name, version in (("records", 2), ("clips", 1), ("games", 1)):
        export = tf.saved_model.load(str(ROOT / name / f"work/registry/serving/{version}"))
        lines.update(surface.signatures(name, export))
    lines.update(surface.answers(ROOT, cli))
    (HERE.parent / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))


def main():
    shutil.rmtree(ROOT, ignore_errors=True)
    for name, make in (("records", make_records), ("clips", make_clips), ("games", make_games)):
        make(ROOT / name)
        pack(name)
    write_surface()
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()
