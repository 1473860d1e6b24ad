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
        self.name = name
        self.config = task.outputs[name]
        self.classes = task.class_names(name)
        self.videos = videos.with_events(name)
        to_events = partial(Events.of, classes=self.classes, frame_rate=self.config.frame_rate)
        self.events = lru_cache(PARSED_VIDEOS)(to_events)
        """A function from a video's timed labels to its `Events`."""
        frames = self.videos.frames.sum()
        minutes = frames / self.config.frame_rate / 60
        self.chunks = max(1, round(minutes * self.config.chunks_per_minute))
        """How many there are in one pass."""
        self._events_per_frame = np.maximum(self._count_events(), 1) / frames

    def examples(self, count: int, rng: np.random.Generator) -> Videos:
        """The video of each of `count` chunks. A video has its share by length, rounded up or down at random."""
        ends = np.cumsum(self.videos.frames, dtype=np.int64)
        evenly_spaced = (np.arange(count) + rng.random()) * ends[-1] / count
        return self.videos[np.searchsorted(ends, evenly_spaced)]

    def start(self, events: Events, length: int, rng: np.random.Generator) -> int:
        """Draws the first frame of a chunk, in a video of `length` frames."""
        weights = start_weights(events, length, self.config) if self.config.starts == "weighted" else None
        return rng.choice(_count_starts(length, self.config), p=weights)

    def targets(self, events: Events, times: np.ndarray) -> Batch:
        """The head's targets at some frame numbers, each [times, classes]."""
        if isinstance(self.config, SegmentationConfig):
            classes = frame_classes(events, times, self.config.marks)
            return {"truth": classes[:, None] == np.arange(len(self.classes))}
        assert isinstance(self.config, SpottingConfig)
        return self._spotting_targets(offsets(events, times, len(self.classes)), self.config)

    def _spotting_targets(self, to_event: np.ndarray, config: SpottingConfig) -> Batch:
        """Each frame's weights in the loss, which give the frames at an event `positive_share` of a class's total."""
        share = config.positive_share
        is_true = np.abs(to_event) <= config.radius_frames
        true_share = self._share_within(config.radius_frames)
        targets = {
            "positive": np.where(is_true, share / true_share, 0),
            "negative": np.where(is_true, 0, (1 - share) / (1 - true_share)),
        }
        if config.displacement:
            reach = config.reach_frames
            is_near = np.abs(to_event) <= reach
            targets["offset"] = np.where(is_near, to_event / reach, 0)
            targets["near"] = np.where(is_near, share / self._share_within(reach), 0)
        return targets

    def _share_within(self, frames: float) -> np.ndarray:
        """[classes], the share of all frames that are so near an event of the class, if events fall at random."""
        expected_events = self._events_per_frame * (2 * int(frames) + 1)
        return np.minimum(-np.expm1(-expected_events), 0.99)

    def _count_events(self) -> np.ndarray:
        """[classes] training events. Warns of those past their video's end, and refuses data with no others."""
        counts = np.zeros(len(self.classes))
        late = 0
        for marks, length in zip(self.videos.events[self.name], self.videos.frames, strict=True):
            events = self.events(marks).with_a_class()
            # A segment that ends past the last frame still labels frames.
            inside = events.with_a_class(before=length) if self.config.type == "spotting" else events
            counts += np.bincount(inside.classes, minlength=len(counts))
            late += len(events.frames) - len(inside.frames)

        section = f"outputs.{self.name}"
        advice = f"Times are in seconds, and {section}.frame_rate is {self.config.frame_rate:g}."
        if not counts.any():
            raise InputError(f"{section}: no training video has one of its classes within its frames. {advice}")
        if late:
            warn(f"{section}: {counted(late, 'training event')} past the last frame. {advice}")
        return counts


def start_weights(events: Events, length: int, config: EventConfig) -> np.ndarray:
    """The chance of each start of a chunk, in a video of `length` frames.

    Each event spreads one weight over the starts whose chunk holds it. The other starts share `negative_fraction`.
    """
    weights = np.zeros(_count_starts(length, config))
    for frame in events.with_a_class(before=length).frames.tolist():
        holding = weights[max(0, frame - config.chunk_frames + 1) : frame + 1]
        holding += 1 / len(holding)
    if not weights.any():
        return np.full(len(weights), 1 / len(weights))
    has_no_event = weights == 0
    weights *= (1 - config.negative_fraction) / weights.sum()
    weights[has_no_event] = config.negative_fraction / max(1, has_no_event.sum())
    return weights / weights.sum()


def _count_starts(length: int, config: EventConfig) -> int:
    return max(length - config.chunk_frames, 0) + 1


class ChunkSampler:
    """Makes a batch of a chunk of each video, padded on the right, with one output's targets.

    The targets of every other output are zero, so that all batches have the same keys.
    """

    def __init__(self, output: OutputChunks, all_outputs: list[OutputChunks]) -> None:
        self._output = output
        self._size = output.config.chunk_frames
        self._target_shapes = {}
        for other in all_outputs:
            no_events = other.events(())
            for key, values in other.targets(no_events, np.arange(self._size)).items():
                self._target_shapes[f"{other.name}/{key}"] = values.shape

    def __call__(self, store: Store, videos: Videos, rng: np.random.Generator) -> Batch:
        output = self._output
        batch = {key: np.zeros((len(videos), *shape), np.float32) for key, shape in self._target_shapes.items()}
        starts = np.empty(len(videos), int)
        for row, length in enumerate(videos.frames.tolist()):
            events = output.events(videos.events[output.name][row])
            starts[row] = output.start(events, length, rng)
            times = starts[row] + np.arange(min(self._size, length))
            for key, values in output.targets(events, times).items():
                batch[f"{output.name}/{key}"][row, : len(times)] = values
        positions = np.minimum(starts[:, None] + np.arange(self._size), videos.frames[:, None] - 1)
        return batch | {"frames": store.gather(videos, positions), "lengths": np.minimum(videos.frames, self._size)}


class Chunks:
    """The training examples of all the event outputs. Step s belongs to output s mod the number of outputs."""

    def __init__(self, store: Store, task: EventTask, videos: Videos) -> None:
        self._store = store
        self._outputs = [OutputChunks(name, task, videos) for name in task.outputs]
        self._samplers = [with_fields(ChunkSampler(output, self._outputs), task.fields) for output in self._outputs]

    def __len__(self) -> int:
        return sum(output.chunks for output in self._outputs)

    def feed(self, batch_size: int, seed: int, cluster: Cluster, mixup: float) -> Callable[[int], Batch]:
        """A function from a step's number to this worker's batch for it."""
        chunks_in_pass = [max(output.chunks, batch_size) for output in self._outputs]

        @lru_cache(2 * len(self._outputs))
        def feed_of_pass(output: int, pass_number: int) -> Feed:
            rng = np.random.default_rng([seed, 3, output, pass_number])
            examples = self._outputs[output].examples(chunks_in_pass[output], rng)
            return Feed(self._store, examples, self._samplers[output], batch_size, seed + output, cluster, mixup)

        def batch(step: int) -> Batch:
            own_step, output = divmod(step, len(self._outputs))
            steps_in_pass = chunks_in_pass[output] // batch_size
            return feed_of_pass(output, own_step // steps_in_pass).batch(own_step)

        return batch
