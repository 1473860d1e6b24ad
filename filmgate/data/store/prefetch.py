"""Work that is done in the background, only so that it need not be waited for later."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class Prefetcher(Generic[T]):
    """Unlike an executor's, its queue can be replaced, and does not keep the process from ending."""

    def __init__(self, fetch: Callable[[T], object], threads: int) -> None:
        self._fetch, self._idle = fetch, threads
        self._queue: deque[T] = deque()
        self._lock = threading.Lock()

    def replace(self, items: Iterable[T]) -> None:
        with self._lock:
            self._queue = deque(items)
            for _ in range(min(self._idle, len(self._queue))):
                self._idle -= 1
                threading.Thread(target=self._work, name="prefetch", daemon=False).start()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not (self._queue and threading.main_thread().is_alive()):
                    self._idle += 1
                    return
                item = self._queue.popleft()
            # The reader who needs the item will meet the same fault, and can report it.
            with suppress(Exception):
                self._fetch(item)
