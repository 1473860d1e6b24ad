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
class _Job:
    key: Hashable
    work: Callable[[list[Any]], Sequence[Any]]
    item: Any
    videos: int
    longest: int
    answer: asyncio.Future[Any]


class Batcher:
    """Large requests have a queue and a thread of their own, so that they hold no small one up."""

    def __init__(self, on_batch: Callable[[int], None]) -> None:
        self._small = _Queue(on_batch)
        self._large = _Queue(on_batch)

    async def submit(
        self, key: Hashable, work: Callable[[list[Item]], Sequence[Result]], item: Item, videos: int, longest: int
    ) -> Result:
        """Items with equal keys may go to one call of `work`, which gives a result for each."""
        job = _Job(key, work, item, videos, longest, asyncio.get_running_loop().create_future())
        queue = self._large if videos * longest > LARGE_FRAMES else self._small
        queue.add(job)
        return await job.answer


class _Queue:
    def __init__(self, on_batch: Callable[[int], None]) -> None:
        self._on_batch = on_batch
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="model")
        self._waiting: list[_Job] = []
        self._running: asyncio.Task[None] | None = None

    def add(self, job: _Job) -> None:
        self._waiting.append(job)
        if not self._running or self._running.done():
            self._running = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        while jobs := self._next_batch():
            self._on_batch(sum(job.videos for job in jobs))
            results = await asyncio.get_running_loop().run_in_executor(self._thread, _run, jobs)
            for job, result in zip(jobs, results, strict=True):
                if not job.answer.done():  # it may have been cancelled
                    (job.answer.set_exception if isinstance(result, Exception) else job.answer.set_result)(result)
            await asyncio.sleep(0)  # lets the answers go out, and the next requests in

    def _next_batch(self) -> list[_Job]:
        batch, rest, videos, longest = list[_Job](), list[_Job](), 0, 0
        for job in (job for job in self._waiting if not job.answer.done()):
            more, longer = videos + job.videos, max(longest, job.longest)
            if not batch or (job.key == batch[0].key and more <= BATCH_VIDEOS and more * longer <= BATCH_FRAMES):
                batch.append(job)
                videos, longest = more, longer
            else:
                rest.append(job)
        self._waiting = rest
        return batch


def _run(jobs: Sequence[_Job]) -> Sequence[Any]:
    """A batch that fails is run again a job at a time, so that one caller's fault is no other's."""
    try:
        return jobs[0].work([job.item for job in jobs])
    except Exception as error:
        return [error] if len(jobs) == 1 else [_run([job])[0] for job in jobs]
