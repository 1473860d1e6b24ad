"""Batches of fixed-length chunks from long videos, for event outputs that take turns."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from filmgate.base.console import counted, warn
from filmgate.base.errors import InputError
from filmgate.config.outputs import EventConfig, SegmentationConfig, SpottingConfig
from filmgate.data.feed import Batch, Feed, with_fields
from filmgate.data.store import Store, Videos
from filmgate.hardware.cluster import Cluster
from filmgate.tasks.events import EventTask
from filmgate.tasks.events.targets import Events, frame_classes, offsets

PARSED_VIDEOS = 1024
"""Turning a video's events into frames takes longer than the rest of its chunk, so the latest are kept."""


class OutputChunks:
    """One output's labelled training videos, where their chunks start, and what the model should give for them."""

    def __init__(self, name: str, task: EventTask, videos: Videos) -> None:
        self.name, self.config, self.classes = name, task.outputs[name], task.class_names(name)
        self.videos = videos.with_events(name)
        self.events = lru_cache(PARSED_VIDEOS)(
            partial(Events.of, classes=self.classes, frame_rate=self.config.frame_rate)
        )
        minutes = self.videos.frames.sum() / self.config.frame_rate / 60
        self.chunks = max(1, round(minutes * self.config.chunks_per_minute))
        """How many there are in one pass."""
        counts, late = np.zeros(len(self.classes)), 0
        for marks, length in zip(self.videos.events[name], self.videos.frames, strict=True):
            events = self.events(marks).known()
            # A segment that ends past the last frame still labels frames.
            inside = events.known(length) if self.config.type == "spotting" else events
            counts += np.bincount(inside.classes, minlength=len(counts))
            late += len(events.frames) - len(inside.frames)
        advice = f"Times are in seconds, and outputs.{name}.frame_rate is {self.config.frame_rate:g}."
        if not counts.any():
            raise InputError(f"outputs.{name}: no training video has one of its classes within its frames. {advice}")
        if late:
            warn(f"outputs.{name}: {counted(late, 'training event')} past the last frame. {advice}")
        self._rates = np.maximum(counts, 1) / self.videos.frames.sum()

    def examples(self, count: int, rng: np.random.Generator) -> Videos:
        """A row for each chunk of a pass. A video has its share of `count`, rounded up or down at random."""
        ends = np.cumsum(self.videos.frames, dtype=np.int64)
        return self.videos[np.searchsorted(ends, (np.arange(count) + rng.random()) * ends[-1] / count)]

    def start(self, events: Events, length: int, rng: np.random.Generator) -> int:
        weights = start_weights(events, length, self.config) if self.config.starts == "weighted" else None
        return rng.choice(max(length - self.config.chunk_frames, 0) + 1, p=weights)

    def targets(self, events: Events, times: np.ndarray) -> Batch:
        """The head's targets at some frame numbers, each [times, classes]."""
        config = self.config
        if isinstance(config, SegmentationConfig):
            return {"truth": frame_classes(events, times, config.marks)[:, None] == np.arange(len(self.classes))}
        assert isinstance(config, SpottingConfig)
        away, share, reach = offsets(events, times, len(self.classes)), config.positive_share, config.reach_frames
        true, usual = np.abs(away) <= config.radius_frames, self._share_within(config.radius_frames)
        targets = {"positive": true * share / usual, "negative": ~true * (1 - share) / (1 - usual)}
        if config.displacement:
            near = np.abs(away) <= reach
            targets |= {"offset": np.where(near, away / reach, 0), "near": near * share / self._share_within(reach)}
        return targets

    def _share_within(self, frames: float) -> np.ndarray:
        """Of all frames, the share so near an event of each class, if events fall at random."""
        return np.minimum(-np.expm1(-self._rates * (2 * int(frames) + 1)), 0.99)


def start_weights(events: Events, length: int, config: EventConfig) -> np.ndarray:
    """The chance of each start. Each event spreads one weight over the starts whose chunk holds it."""
    weights = np.zeros(max(length - config.chunk_frames, 0) + 1)
    for frame in events.known(length).frames.tolist():
        holding = weights[max(0, frame - config.chunk_frames + 1) : frame + 1]
        holding += 1 / len(holding)
    if not weights.any():
        return np.full(len(weights), 1 / len(weights))
    empty = weights == 0
    weights *= (1 - config.negative_fraction) / weights.sum()
    weights[empty] = config.negative_fraction / max(1, empty.sum())
    return weights / weights.sum()


class ChunkSampler:
    """A chunk of each video, padded on the right, with one output's targets. Every other output's are zero."""

    def __init__(self, output: OutputChunks, outputs: list[OutputChunks]) -> None:
        self._output, self._size = output, output.config.chunk_frames
        self._shapes = {
            f"{each.name}/{key}": values.shape
            for each in outputs
            for key, values in each.targets(each.events(()), np.arange(self._size)).items()
        }

    def __call__(self, store: Store, videos: Videos, rng: np.random.Generator) -> Batch:
        output, starts = self._output, np.empty(len(videos), int)
        batch = {key: np.zeros((len(videos), *shape), np.float32) for key, shape in self._shapes.items()}
        for row, (marks, length) in enumerate(zip(videos.events[output.name], videos.frames.tolist(), strict=True)):
            starts[row] = output.start(events := output.events(marks), length, rng)
            times = starts[row] + np.arange(min(self._size, length))
            for key, values in output.targets(events, times).items():
                batch[f"{output.name}/{key}"][row, : len(times)] = values
        positions = np.minimum(starts[:, None] + np.arange(self._size), videos.frames[:, None] - 1)
        return batch | {"frames": store.gather(videos, positions), "lengths": np.minimum(videos.frames, self._size)}


class Chunks:
    """The examples of all the event outputs. Step s belongs to output s mod the number of outputs."""

    def __init__(self, store: Store, task: EventTask, videos: Videos) -> None:
        self._store, self._outputs = store, [OutputChunks(name, task, videos) for name in task.outputs]
        self._samplers = [with_fields(ChunkSampler(each, self._outputs), task.fields) for each in self._outputs]

    def __len__(self) -> int:
        return sum(each.chunks for each in self._outputs)

    def feed(self, batch_size: int, seed: int, cluster: Cluster, mixup: float) -> Callable[[int], Batch]:
        counts = [max(each.chunks, batch_size) for each in self._outputs]

        @lru_cache(2 * len(counts))
        def one_pass(turn: int, number: int) -> Feed:
            examples = self._outputs[turn].examples(counts[turn], np.random.default_rng([seed, 3, turn, number]))
            return Feed(self._store, examples, self._samplers[turn], batch_size, seed + turn, cluster, mixup)

        def batch(step: int) -> Batch:
            own_step, turn = divmod(step, len(counts))
            return one_pass(turn, own_step // (counts[turn] // batch_size)).batch(own_step)

        return batch
