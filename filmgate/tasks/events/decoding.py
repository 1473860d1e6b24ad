"""From a long video to detections: windows, displacement, then non-maximum suppression."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

from filmgate.config.outputs import EventConfig, SpottingConfig
from filmgate.config.outputs.events import displacement_of
from filmgate.data import Raw, VideoBatch
from filmgate.tasks.events.metrics import NOTHING

WINDOWS_AT_ONCE = 16

Outputs = dict[str, np.ndarray]


def slide(model: Callable[[VideoBatch], Outputs], frames: np.ndarray, fields: Raw, config: EventConfig) -> Outputs:
    """A model's predictions [frames, classes] for one video, each frame's from well inside a window."""
    size = min(config.chunk_frames, len(frames))
    border, last = int(config.border * size), len(frames) - size
    starts = np.append(np.arange(0, last, size - 2 * border), last)
    whole: Outputs = {}
    for some in np.split(starts, range(WINDOWS_AT_ONCE, len(starts), WINDOWS_AT_ONCE)):
        facts = {name: np.repeat(value, len(some)) for name, value in fields.items()}
        outputs = model(VideoBatch(frames[some[:, None] + np.arange(size)], np.full(len(some), size), facts))
        for name, windows in outputs.items():
            joined = whole.setdefault(name, np.empty((len(frames), windows.shape[2]), np.float32))
            for start, window in zip(some, windows, strict=True):
                # The next window writes over this one's far border.
                dropped = border if start else 0
                joined[start + dropped : start + size] = window[dropped:]
    return whole


def detect(outputs: Outputs, name: str, config: SpottingConfig) -> np.ndarray:
    """[frames, classes] the confidence of each detection, rounded as it is written, and `NOTHING` elsewhere."""
    confidences = np.nan_to_num(outputs[name])
    if config.displacement:
        confidences = displaced(confidences, outputs[displacement_of(name)])
    return suppressed(confidences, config.nms, config.nms_seconds * config.frame_rate, config.min_confidence).round(6)


def displaced(confidences: np.ndarray, displacements: np.ndarray) -> np.ndarray:
    """Moves each confidence by its displacement, keeping the larger where two collide."""
    times, classes = np.indices(confidences.shape)
    landed = np.clip(times + np.rint(np.nan_to_num(displacements)).astype(int), 0, len(confidences) - 1)
    moved = np.zeros_like(confidences)
    np.maximum.at(moved, (landed, classes), confidences)
    return moved


def suppressed(confidences: np.ndarray, kind: str, window: float, floor: float) -> np.ndarray:
    """Best first, each detection clears window/2 frames each side (hard), or scales those d away by d/window (soft).

    Nothing can lower a frame that is the best within reach, so each round takes every such frame at once.
    """
    distances = np.arange(1, int(window / 2) + 1 if kind == "hard" else math.ceil(window))
    factors, reach = np.zeros(len(distances)) if kind == "hard" else distances / window, len(distances)
    if not reach:
        return np.where(confidences >= floor, confidences.astype(np.float64), NOTHING)
    left = np.pad(confidences.T.astype(np.float64), ((0, 0), (reach + 1, reach + 1)))
    kept, active = np.full(left.shape, NOTHING), np.arange(len(left))
    while len(active := active[left[active].max(axis=1) >= floor]):
        rest = left[active]
        ahead = maximum_filter1d(rest, reach, origin=-(reach // 2))  # the best of `reach` frames, from each one on
        middle = rest[:, reach:-reach]
        peaks = (middle > ahead[:, : -2 * reach]) & (middle >= ahead[:, reach + 1 :][:, : middle.shape[1]])
        rows, times = np.nonzero(peaks & (middle >= floor))
        rows, times = active[rows], times + reach
        kept[rows, times], left[rows, times] = left[rows, times], 0
        for side in (-1, 1):
            left[rows[:, None], times[:, None] + side * distances] *= factors
    return kept[:, reach + 1 : -reach - 1].T


def runs(chances: np.ndarray) -> Iterator[tuple[int, int, int, float]]:
    """The start, the end, the class and the mean probability of each run of frames with the same likeliest class."""
    labels = chances.argmax(axis=1)
    for start, end in pairwise(np.flatnonzero(np.diff(labels, prepend=-1, append=-1)).tolist()):
        yield start, end, int(labels[start]), round(float(chances[start:end, labels[start]].mean()), 6)
