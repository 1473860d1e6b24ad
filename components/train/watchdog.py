"""Ends a worker that waits too long for the others."""

import os
import threading
import time

from filmgate.base.errors import Failure
from filmgate.hardware.cluster import GAVE_UP
from filmgate.runs.step import report


class Watchdog:
    """Ends the process unless it is fed in time: within `join_seconds` at first, and every `seconds` from then on.

    An all-reduce whose peer has died may block for ever inside the engine, where no exception reaches.
    """

    def __init__(self, seconds: float, join_seconds: float) -> None:
        self._seconds = seconds
        self._deadline = time.monotonic() + join_seconds
        self._complaint = f"waited {join_seconds:g} s for the others to start"

    def feed(self) -> None:
        """Notes that the worker has made progress, which moves the deadline on."""
        self._deadline = time.monotonic() + self._seconds
        self._complaint = f"made no progress for {self._seconds:g} s (train.timeout_seconds), so another may be lost"

    def start(self, worker: int) -> None:
        """Begins to watch, in a thread. `worker` is this worker's number, for the message."""
        threading.Thread(target=self._watch, args=(worker,), name="watchdog", daemon=True).start()

    def _watch(self, worker: int) -> None:
        while True:
            seconds_left = self._deadline - time.monotonic()
            if seconds_left <= 0:
                break
            time.sleep(min(seconds_left, self._seconds))  # the first feeding may bring the deadline nearer
        report(Failure(f"Worker {worker} {self._complaint}."))
        os._exit(GAVE_UP)
