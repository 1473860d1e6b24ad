"""Generated videos that can be learnt, with each class planted in known segments, and the demo that is made of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.base.console import say
from filmgate.data.layout import YT8M_FRAME, Layout, quantize
from filmgate.data.table_writer import save_table
from filmgate.data.video import SEGMENT_FRAMES, Rating
from filmgate.sources.records.decode import Record
from filmgate.sources.records.encode import write_shard

_LATENT = 24
_VERTICALS = {
    "Sports": "Football Tennis Surfing Cycling Boxing Skiing Golf Rowing",
    "Pets & Animals": "Dog Cat Horse Parrot Shark Bee Rabbit Owl",
    "Arts & Entertainment": "Guitar Piano Drums Ballet Choir Circus Violin Puppet",
    "Food & Drink": "Pizza Sushi Coffee Cake Salad Bread Soup Curry",
    "Autos & Vehicles": "Car Train Tractor Boat Glider Truck Tram Scooter",
}
CONFIG = """\
data:
  train: train/*.tfrecord
  test: test/*.tfrecord
  segments: segments/*.tfrecord
  vocabulary: vocabulary.csv
train:
  segment_epochs: 2
"""


@dataclass(frozen=True)
class SyntheticVideos:
    """Each class is a direction in a small latent space, and is present in one stretch of a video.

    A video's own scene and each frame's noise lie in the same space, so no model can be perfect.
    """

    classes: int = 40
    layout: Layout = YT8M_FRAME
    shortest: int = 20
    longest: int = 50
    strength: float = 1.6
    seed: int = 0

    def videos(self, name: str, count: int, rated: bool = False) -> Iterator[Record]:
        """The same name always gives the same videos."""
        rng = np.random.default_rng([self.seed, *name.encode()])
        return (self._video(f"{name}-{number}", rng, rated) for number in range(count))

    def write(self, folder: Path, name: str, shards: int, videos: int, rated: bool = False) -> None:
        """`shards` files of `videos` each."""
        folder.mkdir(parents=True, exist_ok=True)
        for shard in (f"{name}{number:04}" for number in range(shards)):
            write_shard(folder / f"{shard}.tfrecord", self.videos(shard, videos, rated))

    def write_vocabulary(self, path: Path) -> None:
        """A CSV that names the first 40 classes, which take the verticals in turn."""
        names = [name for turn in zip(*map(str.split, _VERTICALS.values()), strict=True) for name in turn]
        verticals = list(_VERTICALS) * (len(names) // len(_VERTICALS))
        blanks = [""] * self.classes
        columns = {
            "Index": list(range(self.classes)),
            "Name": (names + blanks)[: self.classes],
            "Vertical1": (verticals + blanks)[: self.classes],
        }
        save_table(str(path), pa.table(columns))

    @cached_property
    def _directions(self) -> np.ndarray:
        return np.random.default_rng([self.seed, 1]).standard_normal((self.classes, _LATENT), np.float32)

    @cached_property
    def _basis(self) -> np.ndarray:
        basis = np.random.default_rng([self.seed, 2]).standard_normal((_LATENT, self.layout.width), np.float32)
        return basis * np.float32(0.3 / _LATENT**0.5)

    @cached_property
    def _frequencies(self) -> np.ndarray:
        weights = 1 / (np.arange(self.classes) + 4.0)
        return weights / weights.sum()

    def _video(self, video_id: str, rng: np.random.Generator, rated: bool) -> Record:
        length = int(rng.integers(self.shortest, self.longest + 1))
        segments = -(-length // SEGMENT_FRAMES)
        count = rng.integers(1, min(3, self.classes) + 1)
        labels = np.sort(rng.choice(self.classes, count, replace=False, p=self._frequencies))
        present = np.zeros((segments, count), np.float32)
        for column in present.T:
            span = rng.integers(max(1, segments // 4), max(1, 2 * segments // 3) + 1)
            column[rng.integers(segments - span + 1) :][:span] = 1

        planted = np.repeat(present, SEGMENT_FRAMES, axis=0)[:length] @ self._directions[labels]
        noise = rng.standard_normal((length + 1, _LATENT), np.float32)
        frames = (self.strength * planted + 0.7 * noise[0] + 2 * noise[1:]) @ self._basis
        frames += rng.random(frames.shape, np.float32) - 0.5
        if self.layout.kind == "video":
            frames = frames.mean(axis=0, keepdims=True)
        ratings = [
            Rating(int(segment) * SEGMENT_FRAMES, SEGMENT_FRAMES, int(label), float(present[segment, column]))
            for column, label in enumerate(labels if rated else [])
            for segment in np.sort(rng.permutation(segments)[:5])
        ]
        stored = quantize(frames) if self.layout.dtype == "uint8" else frames
        return Record(video_id, self.layout, stored, labels=tuple(labels.tolist()), ratings=tuple(ratings))


def demo_config(workdir: str) -> str:
    """The config's location, after making the data if it is not there."""
    location = storage.join(workdir, "demo")
    if not storage.exists(location):
        say(f"Demo: generating frame-level records in {location}")
        with storage.staged(location) as folder:
            synthetic = SyntheticVideos()
            synthetic.write(folder / "train", "train", shards=8, videos=200)
            synthetic.write(folder / "test", "test", shards=2, videos=200)
            synthetic.write(folder / "segments", "rated", shards=3, videos=200, rated=True)
            synthetic.write_vocabulary(folder / "vocabulary.csv")
            (folder / "config.yaml").write_text(CONFIG)
    return storage.join(location, "config.yaml")
