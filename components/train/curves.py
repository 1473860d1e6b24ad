"""TensorBoard's event files, written without TensorFlow."""

import time
import uuid
from collections.abc import Mapping

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from filmgate import storage
from filmgate.sources.records import tfrecord


class Curves:
    """One process's events. The whole file is replaced at each flush, which any storage allows."""

    def __init__(self, folder: str) -> None:
        name = f"events.out.tfevents.{int(time.time())}.{uuid.uuid4().hex[:8]}"
        self._uri = storage.join(folder, name)
        self._records: list[bytes] = []
        self._add(file_version="brain.Event:2")

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        """Adds a point to the curve of each name."""
        points = [{"tag": tag, "simple_value": value} for tag, value in values.items()]
        self._add(step=step, summary=Summary(value=points))

    def histogram(self, step: int, tag: str, values: np.ndarray) -> None:
        """Adds a histogram of an array of any shape."""
        values = np.asarray(values, np.float64).ravel()
        counts, edges = np.histogram(values, 30)
        histogram = {
            "min": edges[0],
            "max": edges[-1],
            "num": values.size,
            "sum": values.sum(),
            "sum_squares": values @ values,
            "bucket_limit": edges[1:],
            "bucket": counts,
        }
        self._add(step=step, summary=Summary(value=[{"tag": tag, "histo": histogram}]))

    def flush(self) -> None:
        """Writes every event so far to the file."""
        storage.write_bytes(self._uri, b"".join(self._records))

    def _add(self, **fields: object) -> None:
        event = Event(wall_time=time.time(), **fields)
        self._records.append(tfrecord.frame(event.SerializeToString()))
