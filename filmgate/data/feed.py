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
from filmgate.data.balance import balancing_weights, resampled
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
        if not architecture.reads_frames:
            return cls()
        if architecture.sampling == "stride":
            spare = videos.frames.mean() / architecture.frames
            stride = max((each for each in (2, 4, STRIPES) if 0.75 * each <= spare), default=1)
            return cls(architecture.frames, "stride", stride)
        # A run longer than every video would only add padding.
        longest = int(videos.frames.max()) if architecture.sampling == "run" else architecture.frames
        return cls(min(architecture.frames, longest), architecture.sampling)

    def __call__(self, store: Store, videos: Videos, rng: np.random.Generator) -> Batch:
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
        return batch | {name: values for each in targets for name, values in each(videos).items()}

    return sample


class Examples(Protocol):
    """What a training passes over: whole videos, or pieces of them."""

    def __len__(self) -> int: ...

    def feed(self, batch_size: int, seed: int, cluster: Cluster, mixup: float) -> Callable[[int], Batch]:
        """A function from a step to this worker's batch."""


@dataclass(frozen=True)
class VideoExamples:
    store: Store
    videos: Videos
    sampler: Sample
    balance: float = 0
    stride: int = 1

    def __len__(self) -> int:
        return len(self.videos)

    def feed(self, batch_size: int, seed: int, cluster: Cluster, mixup: float) -> Callable[[int], Batch]:
        return Feed(
            self.store, self.videos, self.sampler, batch_size, seed, cluster, mixup, self.balance, self.stride
        ).batch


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
        balance: float = 0,
        stride: int = 1,
    ) -> None:
        self._store, self._videos, self._sampler = store, store.view(videos), sampler
        self._seed, self._cluster, self._mixup, self._stride = seed, cluster, mixup, stride
        self._weights = balancing_weights(videos, balance) if balance else None
        self._size = batch_size // cluster.size
        self._pass_steps = len(videos) // batch_size
        self._by_part = np.split(np.arange(len(videos)), np.flatnonzero(np.diff(videos.part)) + 1)
        self._run_request = lru_cache(2)(self._deal)
        self._lock = threading.Lock()

    def videos(self, step: int) -> Videos:
        number, place = divmod(step, self._pass_steps)
        with self._lock:
            order, parts, starts = self._run_request(number)
        window = np.searchsorted(starts, place * self._size, "right") - 1
        # With an odd multiplier, every stripe has its turn, and one pass's frames are far from the last's.
        rows = EVERY_ROW[(self._seed + 3 * number) % self._stride :: self._stride]
        self._store.expect(parts[window * WINDOW_PARTS :][: 2 * WINDOW_PARTS], rows)
        videos = self._videos[np.sort(order[place * self._size : (place + 1) * self._size])]
        return videos.strided(rows) if self._stride > 1 else videos

    def batch(self, step: int) -> Batch:
        videos = self.videos(step)
        rng = np.random.default_rng([self._seed, 2, step, self._cluster.index])
        batch = self._sampler(self._store, videos, rng)
        if self._mixup:
            batch["mix"] = rng.beta(self._mixup, self._mixup, len(videos)).astype(np.float32)
        return batch

    def _deal(self, number: int) -> tuple[np.ndarray, list[int], np.ndarray]:
        """A pass's videos in order, their parts in order, and the place at which each window starts."""
        rng = np.random.default_rng([self._seed, 1, number])
        rows = np.concatenate([self._by_part[part] for part in rng.permutation(len(self._by_part))])
        rows = rows if self._weights is None else resampled(rows, self._weights, rng)
        size = len(rows) // self._cluster.size
        share = rows[self._cluster.index * size :][:size]
        firsts = np.flatnonzero(np.diff(self._videos.part[share], prepend=-1))
        starts = firsts[::WINDOW_PARTS]
        order = np.concatenate([rng.permutation(window) for window in np.split(share, starts[1:])])
        return order, self._videos.part[share[firsts]].tolist(), starts


def prefetched(make: Callable[[int], T], steps: range, threads: int) -> Generator[T, None, None]:
    """`make(step)` for each step in order, computed ahead of need by some threads."""
    with ThreadPoolExecutor(threads, thread_name_prefix="feed") as pool:
        futures = (pool.submit(make, step) for step in steps)
        pending = deque(islice(futures, threads + 2))
        while pending:
            pending.extend(islice(futures, 1))
            yield pending.popleft().result()
