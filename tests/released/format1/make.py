"""Makes the archives in this folder, with the release 950979c.

It runs on the code of that release, and not on today's:

    git worktree add ../release 950979c && make -C ../release install
    ../release/.venv/bin/python tests/released/format1/make.py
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

from components.evaluate.stage import evaluate
from components.preprocess.stage import preprocess
from components.push.stage import push
from components.snapshot.stage import take_snapshot
from components.train.cluster import Cluster
from components.train.engines import start_engine
from components.train.job import Job
from components.train.stage import make_job, train
from components.train.trainer import Trainer
from components.train.worker import work
from filmgate.config import load_config
from filmgate.config.loading import merge
from filmgate.records.layout import Feature, Layout, dequantize
from filmgate.synthetic import World, with_side_fields

HERE = Path(__file__).parent
ROOT = Path("/tmp/filmgate-released")
TIME = 1_700_000_000

WORLD = World(6, Layout("frame", (Feature("rgb", 8, True), Feature("audio", 4, True))), 6, 12, strength=4)
RECORDS = {
    "data": {"train": "train", "test": "test", "vocabulary": "vocabulary.csv", "validate_fraction": 0.15},
    "model": {"clusters": 8, "hidden": 8, "frames": 4},
    "train": {"epochs": 10, "batch_size": 16, "learning_rate": 0.03},
    "gate": {"replicates": 100},
}
NIGHTS = {
    "weak": {"train": {"epochs": 2, "learning_rate": 0.01}},
    "strong": {"train": {"segment_epochs": 1}},
    "rejected": {"train": {"epochs": 1, "learning_rate": 0.0001}},
}
HALF = {"train": {"epochs": 3, "ema": 0.5, "mixup": 0.2, "checkpoint_seconds": 0}}
MEAN = {"clusters": None, "frames": None}
LOOKUP = {"dictionary": 4, "min_weights": 40}
MODELS = {
    "logistic": {"type": "logistic", **MEAN, "hidden": None},
    "moe": {"type": "moe", **MEAN, "hidden": None, "output_gate": True},
    "mlp-lookup": {"type": "mlp", **MEAN, "hidden": [8, 8], "hidden_gate": True, "lookup": LOOKUP},
    "dbof-max": {"pooling": "max", "cluster_gate": True, "cluster_gate_bottleneck": 2},
    "dbof-swap": {"pooling": "swap", "batch_norm": False, "normalize": "l2"},
    "netvlad": {"type": "netvlad", "clusters": 2},
    "nextvlad-lookup": {"type": "nextvlad", "clusters": 2, "groups": 2, "lookup": LOOKUP},
}
TABLE = {
    "data": {"train": "videos.csv", "test_fraction": 0.3, "validate_fraction": 0.1},
    "inputs": {"budget": {"type": "numerical"}, "region": {"type": "category"}, "sponsored": {"type": "binary"}},
    "outputs": {
        "labels": {"type": "labels"},
        "views": {"type": "numerical", "loss": "mae"},
        "hit": {"type": "binary", "positive_class_weight": 2},
        "audience": {"type": "category"},
    },
    "model": {"hidden": 8, "field_width": 4},
    "train": {"epochs": 20, "learning_rate": 0.03},
}
CHUNKS = {"chunk_seconds": 8, "chunks_per_minute": 30}
GAMES = {
    "data": {"train": "league/train", "validate": "league/validate", "test": "league/test"},
    "outputs": {
        "actions": {"type": "spotting", "key": "Labels-v2.json", "radius_seconds": 0, "positive_share": 0.3, **CHUNKS},
        "shots": {"type": "segmentation", "key": "Labels-cameras.json", **CHUNKS},
    },
    "model": {"channels": [8, 8], "lookup": {"dictionary": 6, "min_weights": 300}},
    "train": {"epochs": 25, "batch_size": 8, "learning_rate": 0.03},
}


def write_records(folder):
    WORLD.write(folder / "train", "train", 2, 80, rated=True)
    WORLD.write(folder / "test", "test", 1, 120, rated=True)
    WORLD.write_vocabulary(folder / "vocabulary.csv")


def write_table(folder):
    with (folder / "videos.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, ["id", "labels", *TABLE["inputs"], "views", "hit", "audience"])
        table.writeheader()
        for video in with_side_fields(WORLD.videos("v", 150)):
            np.save(folder / video.id, dequantize(video.frames).mean(axis=0))
            names = "; ".join(f"Thing {label}" for label in video.labels)
            table.writerow({"id": video.id, "labels": names, **video.fields})


def write_games(folder):
    rng = np.random.default_rng(0)
    for number, season in enumerate(["train", "train", "validate", "test"]):
        (game := folder / "league" / season / f"game {number}").mkdir(parents=True)
        labels = {"v2": [], "cameras": []}
        for half in (1, 2):
            frames = rng.normal(0, 0.2, (80, 3)).astype(np.float32)
            for start in range(0, 80, 20):
                frames[at := start + int(rng.integers(20)), kind := rng.integers(2)] += 3
                frames[start : start + 20, 2] += 2 * (camera := rng.integers(2))
                marks = {"v2": (at, ("Goal", "Foul")[kind]), "cameras": (start + 20, ("Main", "Close-up")[camera])}
                for name, (frame, label) in marks.items():
                    labels[name].append({"gameTime": f"{half} - 00:00", "position": str(500 * frame), "label": label})
            np.save(game / f"{half}_small.npy", frames)
        for name, annotations in labels.items():
            (game / f"Labels-{name}.json").write_text(json.dumps({"annotations": annotations}))


def project(name, write):
    (folder := ROOT / name).mkdir(parents=True)
    write(folder)
    for path in folder.rglob("*"):
        os.utime(path, (TIME, TIME))
    return folder


def start(folder, name, settings, workdir="work"):
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    snapshot = take_snapshot(load_config(str(folder / f"{name}.yaml")), str(folder / workdir))
    return snapshot, preprocess(snapshot)


def run(*arguments):
    snapshot, dataset = start(*arguments)
    training = train(snapshot, dataset, lambda job, _: work(Job.read(job), Cluster()))
    return push(snapshot, evaluate(snapshot, dataset, training))


def stop_half_way(folder):
    """Leaves a checkpoint inside the second epoch, and the weights with which an unbroken training ends."""
    job = make_job(*start(folder, "half", merge(RECORDS, HALF)))
    unbroken = Trainer(job.model_copy(update={"folder": str(ROOT / "unbroken")}), start_engine(job.config, Cluster()))
    np.savez(folder / "unbroken.npz", *unbroken.fit().best)
    trainer = Trainer(job, start_engine(job.config, Cluster()))
    batches = [trainer.feed.batch(step) for step in range(11)]
    trainer.feed.batch = batches.__getitem__
    try:
        trainer.fit()
    except IndexError:
        assert list(Path(job.folder).glob("checkpoints/*/step-11.npz"))


def keep_model(name, outcome):
    """A stored model, with inputs for each signature that takes tensors, and what it gave for them."""
    folder = Path(shutil.copytree(outcome.candidate, ROOT / "models" / name))
    loaded, rng = tf.saved_model.load(str(folder / "export")), np.random.default_rng(0)
    spec = loaded.signatures["frames"].structured_input_signature[1]["frames"]
    frames = rng.integers(0, 256, (3, 9, spec.shape[2]), np.uint8)
    inputs = {
        "frames": frames if spec.dtype == tf.uint8 else dequantize(frames),
        "lengths": np.int32([9, 4, 1]),
        "segments": np.int32([[0, 0, 5], [0, 5, 4], [1, 0, 4]]),
        "budget": np.float32([4000, np.nan, 6500]),
        "region": np.array(["north", "", "nowhere"]),
        "sponsored": np.float32([1, 0, np.nan]),
    }
    np.savez(folder / "inputs.npz", **inputs)
    for key in loaded.signatures.keys() - {"serving_default"}:
        signature = loaded.signatures[key]
        given = {tensor: tf.constant(inputs[tensor]) for tensor in signature.structured_input_signature[1]}
        np.savez(folder / f"{key}.npz", **{tensor: values.numpy() for tensor, values in signature(**given).items()})


def cli(*arguments):
    return subprocess.run([sys.executable, "-P", "-m", "pipeline", *arguments], stdout=subprocess.PIPE).stdout


def pack(name):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)

    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(ROOT / name, name, filter=anonymous)


def main():
    shutil.rmtree(ROOT, ignore_errors=True)
    records = project("records", write_records)
    nights = {name: run(records, name, merge(RECORDS, night)) for name, night in NIGHTS.items()}
    stop_half_way(records)
    kept = {
        "dbof-fine-tuned": nights["strong"],
        "values": run(project("table", write_table), "config", TABLE),
        "events": run(project("games", write_games), "config", GAMES),
    }
    statuses = [outcome.status for outcome in (nights["weak"], *kept.values(), nights["rejected"])]
    assert statuses == ["pushed"] * 4 + ["rejected"], statuses
    scratch = project("scratch", write_records)
    for name, model in MODELS.items():
        kept[name] = run(scratch, name, merge(RECORDS, {"model": model, "train": {"epochs": 2}, "registry": name}))
    for name, outcome in kept.items():
        keep_model(name, outcome)

    for folder, source in ((records, "test"), (ROOT / "table", "videos.csv")):
        model = ("--model", folder / "work/registry")
        cli("predict", *model, "--input", folder / source, "--output", folder / "predictions.txt")
    for name in ("records", "table", "games", "models"):
        pack(name)
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()
