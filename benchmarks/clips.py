"""The default for a few hundred video files, on generated features, beside scikit-learn's logistic regression."""

import json
import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import typer
from tabulate import tabulate

from filmgate.components.preprocess.stage import preprocess
from filmgate.components.snapshot.stage import take_snapshot
from filmgate.components.train.stage import train
from filmgate.components.train.worker import Job, work
from filmgate.config import SPLITS, Split, load_config
from filmgate.data.layout import Feature, Layout
from filmgate.hardware.cluster import Cluster
from filmgate.runs.manifests import Training
from filmgate.sources.records.decode import Record
from filmgate.sources.records.encode import write_shard
from filmgate.tasks.labels.judging import LabelEvaluator

CLASSES, CLIPS_A_SOURCE = 6, 5


@dataclass(frozen=True)
class EncodedClips:
    """Frames as an encoder gives them: a large common mean, correlated dimensions, and clips of a source alike."""

    width: int = 768
    decay: float = 1
    """The variance along the k-th direction is k to the minus this."""
    seed: int = 0
    test_sources: int = 300

    @cached_property
    def videos(self) -> dict[Split, list[Record]]:
        rng, layout = np.random.default_rng(self.seed), Layout("frame", (Feature("image-00000000", self.width, False),))
        spreads = np.arange(1, self.width + 1)[:, None] ** (-self.decay / 2) * rng.lognormal(0, 0.3, self.width)
        mixing = np.linalg.qr(rng.normal(size=(self.width, self.width)))[0] * spreads

        def draw(count: int) -> np.ndarray:
            return rng.normal(size=(count, self.width)) @ mixing

        centres = rng.normal(size=self.width) * np.where(np.arange(self.width) < 3, 10, 0.5) + 0.26 * draw(CLASSES)
        found: dict[Split, list[Record]] = {split: [] for split in SPLITS}
        for split, sources in zip(SPLITS, (54, 4, self.test_sources), strict=True):
            for source, scene in enumerate(draw(sources)):
                for number, shot in enumerate(0.4 * draw(CLIPS_A_SOURCE)):
                    frames = centres[label := source % CLASSES] + scene + shot + 0.5 * draw(int(rng.integers(4, 11)))
                    found[split].append(
                        Record(f"{split}-{source}-{number}", layout, frames.astype("float32"), labels=(label,))
                    )
        return found

    def means(self, split: Split) -> tuple[np.ndarray, list[int]]:
        videos = self.videos[split]
        return np.stack([video.frames.mean(axis=0) for video in videos]), [video.labels[0] for video in videos]

    def fit(self, folder: Path) -> tuple[float, Training]:
        """The accuracy on the test sources of what the smallest config trains."""
        from filmgate.models import load_model
        from filmgate.tasks.scorer import KerasScorer

        data = {split: str(folder / f"{split}.tfrecord") for split in SPLITS}
        for split, videos in self.videos.items():
            write_shard(Path(data[split]), videos)
        config = load_config(json.dumps({"data": data | {"num_classes": CLASSES}}))
        dataset = preprocess(snapshot := take_snapshot(config, str(folder / "work")))
        training = train(snapshot, dataset, lambda uri, _: work(Job.read(uri), Cluster()))
        model = load_model(snapshot.folder("training", training.fingerprint, training.main.weights))
        reader = snapshot.reader(dataset)
        [results] = LabelEvaluator(reader, reader.videos("test")).evaluate([KerasScorer(model)])
        return results.metrics()["hit_at_one"], training


def best_probe(clips: EncodedClips) -> float:
    """The best of ten logistic regressions, chosen on the test clips themselves."""
    from sklearn.linear_model import LogisticRegression

    (x, y), (test_x, test_y) = clips.means("train"), clips.means("test")
    return max(
        LogisticRegression(C=c, max_iter=500)
        .fit((x - x.mean(0)) / spread, y)
        .score((test_x - x.mean(0)) / spread, test_y)
        for spread in (x.std(0), x.std(0).mean())
        for c in np.logspace(-3, 1, 5)
    )


def main() -> None:
    """Accuracy on held-out sources, from 270 training clips and 20 that validate."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    rows = []
    for seed, (width, decay) in enumerate([(384, 2), (768, 1), (1150, 0.5)]):
        clips = EncodedClips(width, decay, seed)
        with tempfile.TemporaryDirectory() as folder:
            rows.append([width, decay, best_probe(clips), clips.fit(Path(folder))[0]])
    print(tabulate(rows, ["width", "decay", "scikit-learn", "default"], "github", floatfmt=".3f"))


if __name__ == "__main__":
    typer.run(main)
