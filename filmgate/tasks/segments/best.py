"""Each class's best-scoring windows, out of any number of them."""

import tempfile
from typing import Self

import numpy as np

SUBMISSION_LIMIT = 100_000
"""How many windows of each class count in MAP@100000."""

_BUFFERED_SCORES = 1 << 22
_ENTRY = np.dtype([("score", np.float32), ("window", np.uint64)])


class BestSegments:
    """Keeps the `limit` best windows of each class. Of equal scores, the one added first wins.

    100,000 windows of thousands of classes come to gigabytes, so each class has a slot in a temporary file in
    `folder`, and memory holds only a buffer of recent scores. Use it in a `with` block, which frees the file.
    """

    def __init__(self, num_classes: int, limit: int = SUBMISSION_LIMIT, folder: str | None = None) -> None:
        if num_classes < 1 or limit < 1:
            raise ValueError(f"num_classes and limit must be at least 1, got {num_classes} and {limit}")
        self._limit = limit
        # The spare quarter lets a class's slot fill for a while between two sorts.
        self._capacity = limit + limit // 4
        self._filled = np.zeros(num_classes, np.int64)
        # A score must be above its class's floor to have any chance of being kept.
        self._floors = np.full(num_classes, -np.inf, np.float32)
        buffer_rows = max(1, _BUFFERED_SCORES // num_classes)
        self._scores = np.empty((buffer_rows, num_classes), np.float32)
        self._windows = np.empty(buffer_rows, np.uint64)
        self._buffered = 0
        self._added = 0
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, scores: np.ndarray, windows: np.ndarray | None = None) -> None:
        """Takes [W, classes] scores, of which those that are not finite are never kept.

        `windows` has a uint64 name for each row. By default rows are numbered as they arrive.
        """
        if windows is None:
            windows = np.arange(self._added, self._added + len(scores))
        expected = (len(windows), len(self._filled))
        if scores.shape != expected:
            raise ValueError(f"scores must have shape {expected}, got {scores.shape}")
        self._added += len(scores)
        while len(scores):
            count = min(len(scores), len(self._windows) - self._buffered)
            rows = slice(self._buffered, self._buffered + count)
            self._scores[rows] = scores[:count]
            self._windows[rows] = windows[:count]
            self._buffered += count
            scores = scores[count:]
            windows = windows[count:]
            if self._buffered == len(self._windows):
                self._flush()

    def best(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        """The names and the scores of one class's best windows, best first."""
        self._flush()
        entries = self._best_of(self._read(label))
        return entries["window"], entries["score"]

    def cutoffs(self) -> np.ndarray:
        """[classes], the score that a window must reach to be kept; -inf for a class with room to spare."""
        self._flush()
        cutoffs = np.full(len(self._filled), -np.inf, np.float32)
        for label in np.flatnonzero(self._filled >= self._limit).tolist():
            cutoffs[label] = np.partition(self._read(label)["score"], -self._limit)[-self._limit]
        return cutoffs

    def _flush(self) -> None:
        """Moves the buffer's scores to their classes' slots. A slot that would overflow is cut to its best."""
        scores = self._scores[: self._buffered]
        self._buffered = 0
        is_wanted = (scores > self._floors) & (scores < np.inf)
        wanted_by_class = np.ascontiguousarray(is_wanted.T)
        for label in np.flatnonzero(wanted_by_class.any(axis=1)).tolist():
            rows = np.flatnonzero(wanted_by_class[label])
            entries = np.empty(len(rows), _ENTRY)
            entries["score"] = scores[rows, label]
            entries["window"] = self._windows[rows]
            if self._filled[label] + len(entries) > self._capacity:
                entries = self._best_of(np.concatenate([self._read(label), entries]))
                self._floors[label] = entries["score"][-1]
                self._filled[label] = 0
            self._seek(label, int(self._filled[label]))
            self._file.write(entries.tobytes())
            self._filled[label] += len(entries)

    def _best_of(self, entries: np.ndarray) -> np.ndarray:
        return entries.take(_stable_order(-entries["score"])[: self._limit])

    def _read(self, label: int) -> np.ndarray:
        self._seek(label, 0)
        return np.frombuffer(self._file.read(int(self._filled[label]) * _ENTRY.itemsize), _ENTRY)

    def _seek(self, label: int, place: int) -> None:
        self._file.seek((int(label) * self._capacity + place) * _ENTRY.itemsize)


def _stable_order(values: np.ndarray) -> np.ndarray:
    """A stable argsort of float32, several times faster: one plain sort of each value's bits beside its place."""
    bits = values.view(np.int32).astype(np.int64)
    # A float's bits are a sign and a magnitude. As signed integers of that magnitude, they sort as the floats do.
    sortable = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
    with_places = sortable << 32 | np.arange(len(values))
    return np.sort(with_places) & 0xFFFFFFFF
