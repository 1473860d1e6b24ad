"""Ends a worker that has waited too long for the others."""

import os
import threading
import time

from filmgate.runtime.errors import Failure
from filmgate.runtime.step import report


class Watchdog:
    """A collective whose peer has died may block for ever inside the engine, where no exception reaches."""

    def __init__(self) -> None:
        self.feed()

    def feed(self) -> None:
        self._fed = time.monotonic()

    def start(self, seconds: float, worker: int) -> None:
        threading.Thread(target=self._watch, args=(seconds, worker), name="watchdog", daemon=True).start()

    def _watch(self, seconds: float, worker: int) -> None:
        while (left := self._fed + seconds - time.monotonic()) > 0:
            time.sleep(left)
        message = f"Worker {worker} made no progress for {seconds:g} s (train.timeout_seconds), so another is"
        report(Failure(f"{message} probably lost. Run again to resume from the last checkpoint."))
        os._exit(Failure.status)
