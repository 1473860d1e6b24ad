"""Training batches. Each is a function of the seed, the step, the worker and the worker count."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Protocol, Self, TypeVar

import numpy as np

from filmgate.config import Architecture, Sampling
from filmgate.data.fields import Fields
from filmgate.data.store import Store, Videos
from filmgate.data.store.blocks import STRIPES
from filmgate.data.store.directory import EVERY_ROW
from filmgate.hardware.cluster import Cluster

Batch = dict[str, np.ndarray]
Sample = Callable[[Store, Videos, np.random.Generator], Batch]
T = TypeVar("T")

WINDOW_PARTS = 16
"""Videos are shuffled among this many parts, whatever the machine."""


@dataclass(frozen=True)
class Sampler:
    """Picks the frames that a step sees of each video."""

    frames: int = 1
    method: Sampling = "random"
    stride: int = 1
    """An epoch needs only every so many rows of the store."""

    @classmethod
    def of(cls, architecture: Architecture, videos: Videos) -> Self:
        """The sampler that a model's settings ask for, on these training videos."""
        if not architecture.reads_frames:
            return cls()
        if architecture.sampling == "stride" and architecture.frames < videos.frames.max():
            frames_for_each_sampled = videos.frames.mean() / architecture.frames
            strides = [stride for stride in (2, 4, STRIPES) if 0.75 * stride <= frames_for_each_sampled]
            return cls(architecture.frames, "stride", max(strides, default=1))
        if architecture.sampling != "random":
            # A run longer than every video would only add padding.
            return cls(min(architecture.frames, int(videos.frames.max())), "run")
        return cls(architecture.frames, architecture.sampling)

    def __call__(self, store: Store, videos: Videos, rng: np.random.Generator) -> Batch:
        """`frames` [videos, self.frames, width]; and for runs, which may be padded, their `lengths`."""
        lengths = videos.frames[:, None]
        if self.method == "random":
            # Sorted, so that memory is read forwards.
            positions = np.sort((rng.random((len(videos), self.frames)) * lengths).astype(np.int32))
            return {"frames": store.gather(videos, positions)}
        if self.method == "stride":
            places = (np.arange(self.frames) + rng.random(lengths.shape)) * lengths / self.frames
            return {"frames": store.gather(videos, np.minimum(places.astype(np.int32), lengths - 1))}
        starts = rng.integers(np.maximum(lengths - self.frames, 0) + 1)
        positions = np.minimum(starts + np.arange(self.frames), lengths - 1)
        return {"frames": store.gather(videos, positions), "lengths": np.minimum(videos.frames, self.frames)}


def with_fields(frames: Sample, fields: Fields, targets: Sequence[Callable[[Videos], Batch]] = ()) -> Sample:
    """Adds each video's encoded inputs and its targets to a sampler's batches."""

    def sample(store: Store, videos: Videos, rng: np.random.Generator) -> Batch:
        batch = frames(store, videos, rng) | fields.encode(videos.fields)
        for targets_of in targets:
            batch |= targets_of(videos)
        return batch

    return sample


class Examples(Protocol):
    """What a training passes over: whole videos, or pieces of them."""

    def __len__(self) -> int:
        """How many one epoch has."""

    def feed(self, batch_size: int, seed: int, cluster: Cluster, mixup: float) -> Callable[[int], Batch]:
        """A function from a step to this worker's batch."""


@dataclass(frozen=True)
class VideoExamples(Examples):
    """Whole videos as examples. `stride` is as in `Feed`."""

    store: Store
    videos: Videos
    sampler: Sample
    stride: int = 1

    def __len__(self) -> int:
        return len(self.videos)

    def feed(self, batch_size: int, seed: int, cluster: Cluster, mixup: float) -> Callable[[int], Batch]:
        return Feed(self.store, self.videos, self.sampler, batch_size, seed, cluster, mixup, self.stride).batch


class Feed:
    """One worker's batches.

    For each pass over the data, the parts are permuted, laid end to end and cut into equal shares, so that
    all workers have the same number of videos however uneven the files are.
    """

    def __init__(
        self,
        store: Store,
        videos: Videos,
        sampler: Sample,
        batch_size: int,
        seed: int = 0,
        cluster: Cluster = Cluster(),  # noqa: B008 (it is frozen)
        mixup: float = 0,
        stride: int = 1,
    ) -> None:
        """`batch_size` counts all workers' videos. A pass reads only every `stride`-th row of the store."""
        self._store = store
        self._videos = store.view(videos)
        self._sampler = sampler
        self._seed = seed
        self._cluster = cluster
        self._mixup = mixup
        self._stride = stride
        self._size = batch_size // cluster.size
        self._pass_steps = len(videos) // batch_size
        self._by_part = np.split(np.arange(len(videos)), np.flatnonzero(np.diff(videos.part)) + 1)
        self._cached_order = lru_cache(2)(self._order_of_pass)
        self._lock = threading.Lock()

    def videos(self, step: int) -> Videos:
        """This worker's videos of a step, in the order of the store."""
        pass_number, place = divmod(step, self._pass_steps)
        with self._lock:
            order, parts, window_starts = self._cached_order(pass_number)
        window = np.searchsorted(window_starts, place * self._size, "right") - 1
        # With an odd multiplier, every stripe has its turn, and one pass's frames are far from the last's.
        rows = EVERY_ROW[(self._seed + 3 * pass_number) % self._stride :: self._stride]
        self._store.expect(parts[window * WINDOW_PARTS :][: 2 * WINDOW_PARTS], rows)
        videos = self._videos[np.sort(order[place * self._size : (place + 1) * self._size])]
        return videos.strided(rows) if self._stride > 1 else videos

    def batch(self, step: int) -> Batch:
        """This worker's arrays for a step. With mixup, `mix` [videos] has each video's own share of its blend."""
        videos = self.videos(step)
        rng = np.random.default_rng([self._seed, 2, step, self._cluster.index])
        batch = self._sampler(self._store, videos, rng)
        if self._mixup:
            batch["mix"] = rng.beta(self._mixup, self._mixup, len(videos)).astype(np.float32)
        return batch

    def _order_of_pass(self, pass_number: int) -> tuple[np.ndarray, list[int], np.ndarray]:
        """This worker's videos in order, their parts in order, and the place at which each window starts."""
        rng = np.random.default_rng([self._seed, 1, pass_number])
        rows = np.concatenate([self._by_part[part] for part in rng.permutation(len(self._by_part))])
        size = len(rows) // self._cluster.size
        share = rows[self._cluster.index * size :][:size]
        part_starts = np.flatnonzero(np.diff(self._videos.part[share], prepend=-1))
        window_starts = part_starts[::WINDOW_PARTS]
        order = np.concatenate([rng.permutation(window) for window in np.split(share, window_starts[1:])])
        return order, self._videos.part[share[part_starts]].tolist(), window_starts


def prefetched(make: Callable[[int], T], steps: range, threads: int) -> Generator[T, None, None]:
    """`make(step)` for each step in order, computed ahead of need by some threads."""
    with ThreadPoolExecutor(threads, thread_name_prefix="feed") as pool:
        futures = (pool.submit(make, step) for step in steps)
        pending = deque(islice(futures, threads + 2))
        while pending:
            pending.extend(islice(futures, 1))
            yield pending.popleft().result()
