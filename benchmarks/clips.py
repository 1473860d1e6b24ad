"""The default for a few hundred video files, on generated features, beside scikit-learn's logistic regression."""

import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import typer
from tabulate import tabulate

from benchmarks.stages import snapshot_with, train_here, trained_model
from filmgate.components.preprocess.stage import preprocess
from filmgate.config import SPLITS, Split
from filmgate.data.layout import Feature, Layout
from filmgate.runs.manifests import Training
from filmgate.sources.records.decode import Record
from filmgate.sources.records.encode import write_shard
from filmgate.tasks.labels.judging import LabelEvaluator

CLASSES = 6
CLIPS_PER_SOURCE = 5
TRAIN_SOURCES = 54
VALIDATE_SOURCES = 4


@dataclass(frozen=True)
class EncodedClips:
    """Frames as an encoder gives them: a large common mean, correlated dimensions, and clips of a source alike."""

    width: int = 768
    decay: float = 1
    """The variance along the k-th direction is k ** -decay."""
    seed: int = 0
    test_sources: int = 300

    @cached_property
    def videos(self) -> dict[Split, list[Record]]:
        """The clips of each split. Each has one label, and 4 to 10 frames."""
        rng = np.random.default_rng(self.seed)
        layout = Layout("frame", (Feature("image-00000000", self.width, False),))
        ranks = np.arange(1, self.width + 1)[:, None]
        spreads = ranks ** (-self.decay / 2) * rng.lognormal(0, 0.3, self.width)
        rotation, _ = np.linalg.qr(rng.normal(size=(self.width, self.width)))
        mixing = rotation * spreads

        def noise(count: int) -> np.ndarray:
            return rng.normal(size=(count, self.width)) @ mixing

        common_mean = rng.normal(size=self.width) * np.where(np.arange(self.width) < 3, 10, 0.5)
        class_centres = common_mean + 0.26 * noise(CLASSES)
        videos: dict[Split, list[Record]] = {split: [] for split in SPLITS}
        for split, sources in zip(SPLITS, (TRAIN_SOURCES, VALIDATE_SOURCES, self.test_sources), strict=True):
            for source, scene in enumerate(noise(sources)):
                label = source % CLASSES
                for number, shot in enumerate(0.4 * noise(CLIPS_PER_SOURCE)):
                    length = int(rng.integers(4, 11))
                    frames = class_centres[label] + scene + shot + 0.5 * noise(length)
                    clip = Record(f"{split}-{source}-{number}", layout, frames.astype("float32"), labels=(label,))
                    videos[split].append(clip)
        return videos

    def means(self, split: Split) -> tuple[np.ndarray, list[int]]:
        """The mean frames of a split's clips, [clips, width], and the clips' labels."""
        videos = self.videos[split]
        means = np.stack([video.frames.mean(axis=0) for video in videos])
        labels = [video.labels[0] for video in videos]
        return means, labels

    def fit(self, folder: Path) -> tuple[float, Training]:
        """Trains the smallest config in `folder`. Returns its accuracy on the test sources, and the training."""
        from filmgate.tasks.scorer import KerasScorer

        shards = {split: str(folder / f"{split}.tfrecord") for split in SPLITS}
        for split, videos in self.videos.items():
            write_shard(Path(shards[split]), videos)
        snapshot = snapshot_with(folder / "work", data=shards | {"num_classes": CLASSES})
        dataset = preprocess(snapshot)
        training = train_here(snapshot, dataset)
        scorer = KerasScorer(trained_model(snapshot, training))
        reader = snapshot.reader(dataset)
        [results] = LabelEvaluator(reader, reader.videos("test")).evaluate([scorer])
        return results.metrics()["hit_at_one"], training


def best_probe(clips: EncodedClips) -> float:
    """The test accuracy of the best of ten logistic regressions, chosen on the test clips themselves."""
    from sklearn.linear_model import LogisticRegression

    train_means, train_labels = clips.means("train")
    test_means, test_labels = clips.means("test")
    centre = train_means.mean(axis=0)
    deviations = train_means.std(axis=0)
    accuracies = []
    for scale in (deviations, deviations.mean()):
        for inverse_penalty in np.logspace(-3, 1, 5):
            probe = LogisticRegression(C=inverse_penalty, max_iter=500)
            probe.fit((train_means - centre) / scale, train_labels)
            accuracies.append(probe.score((test_means - centre) / scale, test_labels))
    return max(accuracies)


def main() -> None:
    """Accuracy on held-out sources, from 270 training clips and 20 that validate."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    rows = []
    for seed, (width, decay) in enumerate([(384, 2), (768, 1), (1150, 0.5)]):
        clips = EncodedClips(width, decay, seed)
        probe_accuracy = best_probe(clips)
        with tempfile.TemporaryDirectory() as folder:
            accuracy, _ = clips.fit(Path(folder))
        rows.append([width, decay, probe_accuracy, accuracy])
    print(tabulate(rows, ["width", "decay", "scikit-learn", "default"], "github", floatfmt=".3f"))


if __name__ == "__main__":
    typer.run(main)
