"""Small data, and the pipeline's stages called in one process."""

import json
import subprocess
import sys
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import google_crc32c
import numpy as np
import yaml
from typer.testing import CliRunner

from filmgate.config import load_config
from filmgate.config.loading import merge
from filmgate.data.layout import Feature, Layout
from filmgate.sources.records import tfrecord
from filmgate.sources.synthetic import SyntheticVideos

ROOT = Path(__file__).parents[1]
FRAME = Layout("frame", (Feature("rgb", 32, True), Feature("audio", 8, True)))
VIDEO = Layout("video", (Feature("mean_rgb", 32, False), Feature("mean_audio", 8, False)))
FRAMES = SyntheticVideos(classes=10, layout=FRAME, shortest=10, longest=25)
VIDEOS = SyntheticVideos(classes=10, layout=VIDEO)


class Project:
    """A folder with data, a config, a work folder and a registry."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.workdir = str(self.folder / "work")
        self.registry = str(self.folder / "work" / "registry")
        self.settings = {
            "data": {"train": "train/*.tfrecord", "num_classes": 10, "validate_fraction": 0.15},
            "train": {"epochs": 2, "batch_size": 32, "mode": "graph"},
        }

    def with_data(self, synthetic=VIDEOS, shards=3, videos=100, test=300):
        synthetic.write(self.folder / "train", "train", shards, videos)
        synthetic.write(self.folder / "test", "test", 1, test)
        return self.set(data={"test": "test/*.tfrecord"}, model={"hidden": 32})

    def set(self, **sections):
        self.settings = merge(self.settings, sections)
        return self

    def config_file(self, **sections):
        path = self.folder / "config.yaml"
        path.write_text(yaml.safe_dump(merge(self.settings, sections)))
        return str(path)

    def snapshot(self, **sections):
        from filmgate.components.snapshot.stage import take_snapshot

        return take_snapshot(load_config(self.config_file(**sections)), self.workdir)

    def preprocess(self, **sections):
        from filmgate.components.extract.stage import extract
        from filmgate.components.preprocess.stage import preprocess

        snapshot = extract(self.snapshot(**sections))
        return snapshot, preprocess(snapshot)

    def job(self, **sections):
        from filmgate.components.train.stage import make_job

        return make_job(*self.preprocess(**sections))

    def train(self, **sections):
        from filmgate.components.train.stage import train

        snapshot, dataset = self.preprocess(**sections)
        return snapshot, dataset, train(snapshot, dataset, launch=work_here)

    def evaluate(self, **sections):
        from filmgate.components.evaluate.stage import evaluate

        snapshot, dataset, training = self.train(**sections)
        return snapshot, evaluate(snapshot, dataset, training)

    def run(self, **sections):
        from filmgate.components.push.stage import push

        return push(*self.evaluate(**sections))


def work_here(job_uri, workers):
    from filmgate.components.train.worker import Job, work
    from filmgate.hardware.cluster import Cluster

    work(Job.read(job_uri), Cluster())


def trained_weights(job):
    import keras

    from filmgate.models import VideoModel
    from filmgate.runs.manifests import Training

    model = keras.models.load_model(job.path(Training.read(job.path("manifest.json")).main.weights))
    assert isinstance(model, VideoModel)
    return model.get_weights()


def example(video_id="v", labels=(1,), lists=None, id_key="id", **context):
    """A record made by TensorFlow's own protos. Values are lists of floats, ints or bytes."""
    import tensorflow as tf

    def feature(values):
        kind = {float: "float_list", int: "int64_list", bytes: "bytes_list"}[type(values[0]) if values else int]
        return tf.train.Feature(**{kind: {"value": values}})

    context |= {} if video_id is None else {id_key: [video_id.encode()]}
    context |= {} if labels is None else {"labels": list(labels)}
    features = tf.train.Features(feature={key: feature(values) for key, values in context.items()})
    if lists is None:
        return tf.train.Example(features=features).SerializeToString()
    lists = {
        name: tf.train.FeatureList(feature=[feature([row] if isinstance(row, bytes) else row) for row in rows])
        for name, rows in lists.items()
    }
    return tf.train.SequenceExample(context=features, feature_lists={"feature_list": lists}).SerializeToString()


def write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(map(tfrecord.frame, records)))
    return path


@dataclass
class Answer:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def cli(*arguments):
    """The command line, in this process. An exception that it does not handle fails the test."""
    from filmgate.cli.app import app

    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return Answer(result.exit_code, result.stdout, result.stderr)


def command(*arguments):
    return [sys.executable, "-P", "-m", "filmgate", *map(str, arguments)]


def shell(*arguments, **options):
    """The command line, as a process of its own."""
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, **options)
    return Answer(done.returncode, done.stdout, done.stderr)


def with_same_crc(data, place):
    """Other bytes of the same size and CRC-32C: five are changed, from `place` on."""
    # The CRC's own polynomial, added anywhere to a message, leaves the remainder as it was.
    polynomial = (0x82F63B78 << 1 | 1).to_bytes(5, "little")
    changed = bytes(byte ^ term for byte, term in zip(data[place : place + 5], polynomial, strict=True))
    other = data[:place] + changed + data[place + 5 :]
    assert google_crc32c.value(other) == google_crc32c.value(data)
    return other


def direction(name, width=24):
    """Where a class of this name lies."""
    return np.random.default_rng(list(name.encode())).normal(size=width)


def write_arrays(folder, name, classes, count, noise=1.5, frames=None, **columns):
    """A table of `count` videos that take the classes in turn. Each of `columns` is a function of the class."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(list(name.encode())), [["id", "labels", *columns]]
    for number, label in zip(range(count), cycle(classes), strict=False):
        values = direction(label) + noise * rng.normal(size=(frames, 24) if frames else 24)
        np.save(folder / f"{name}-{number}.npy", values.astype(np.float32))
        rows.append([f"{name}-{number}", label, *(str(column(label)) for column in columns.values())])
    (folder / f"{name}.csv").write_text("\n".join(map(",".join, rows)))
