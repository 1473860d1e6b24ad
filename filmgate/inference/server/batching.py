"""Runs the requests that are waiting together.

A request is never delayed to fill a batch: a batch is whatever arrived while the last one ran.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from filmgate.data.store import BATCH_FRAMES, BATCH_VIDEOS

Item = TypeVar("Item")
Result = TypeVar("Result")

LARGE_FRAMES = 4096
"""A request with more frames than this, padding included, is a large one."""


@dataclass(frozen=True, eq=False)
class _Request:
    """The arguments of one `Batcher.submit`, and the future that its caller waits for."""

    key: Hashable
    work: Callable[[list[Any]], Sequence[Any]]
    item: Any
    videos: int
    longest: int
    answer: asyncio.Future[Any]


class Batcher:
    """Runs requests in batches. Large ones have a queue and a thread of their own, so that they hold no small one up.

    `on_batch` is told how many videos each batch has.
    """

    def __init__(self, on_batch: Callable[[int], None]) -> None:
        self._small = _Queue(on_batch)
        self._large = _Queue(on_batch)

    async def submit(
        self, key: Hashable, work: Callable[[list[Item]], Sequence[Result]], item: Item, videos: int, longest: int
    ) -> Result:
        """The result for one item, which has so many `videos`, of at most `longest` frames.

        Items with equal keys may go to one call of `work`, which gives a result for each.
        """
        request = _Request(key, work, item, videos, longest, asyncio.get_running_loop().create_future())
        queue = self._large if videos * longest > LARGE_FRAMES else self._small
        queue.add(request)
        return await request.answer


class _Queue:
    def __init__(self, on_batch: Callable[[int], None]) -> None:
        self._on_batch = on_batch
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="model")
        self._waiting: list[_Request] = []
        self._running: asyncio.Task[None] | None = None

    def add(self, request: _Request) -> None:
        self._waiting.append(request)
        if not self._running or self._running.done():
            self._running = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        while True:
            batch = self._next_batch()
            if not batch:
                return
            self._on_batch(sum(request.videos for request in batch))
            results = await asyncio.get_running_loop().run_in_executor(self._thread, _run, batch)
            for request, result in zip(batch, results, strict=True):
                if request.answer.done():  # it was cancelled
                    continue
                if isinstance(result, Exception):
                    request.answer.set_exception(result)
                else:
                    request.answer.set_result(result)
            await asyncio.sleep(0)  # lets the answers go out, and the next requests in

    def _next_batch(self) -> list[_Request]:
        """Takes the oldest request, and each later one that has its key and still fits."""
        batch: list[_Request] = []
        left: list[_Request] = []
        videos = 0
        longest = 0
        for request in self._waiting:
            if request.answer.done():  # it was cancelled
                continue
            videos_with_it = videos + request.videos
            longest_with_it = max(longest, request.longest)
            fits = videos_with_it <= BATCH_VIDEOS and videos_with_it * longest_with_it <= BATCH_FRAMES
            if not batch or (fits and request.key == batch[0].key):
                batch.append(request)
                videos = videos_with_it
                longest = longest_with_it
            else:
                left.append(request)
        self._waiting = left
        return batch


def _run(batch: Sequence[_Request]) -> Sequence[Any]:
    """A result or an exception for each request."""
    try:
        return batch[0].work([request.item for request in batch])
    except Exception as error:
        if len(batch) == 1:
            return [error]
        # Each is run again alone, so that one caller's fault is no other's.
        return [_run([request])[0] for request in batch]
