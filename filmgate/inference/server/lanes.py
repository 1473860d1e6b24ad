"""Reads requests in threads, so that a short video never queues behind a long one.

A lane is a queue, with a few places, for requests of about the same number of frames. A video's length is known only
once its decoding has begun, so every request starts in the first lane. One that proves longer moves to its own lane.
If that lane is full, the request gives up its thread and its decoder, waits there, and starts again. So the number of
decoders stays bounded, however many requests wait.
"""

import asyncio
import threading
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")
ReportFrames = Callable[[int], None]
"""Takes the number of frames that a request is known to have. It raises when the work must stop."""

LANE_FRAMES = (16, 64, 256, 1024, 4096)
"""The most frames of a request in each lane. One more lane takes the longer ones."""
LANE_PLACES = 2


class _Abandoned(Exception):
    """Nobody waits for the result any more."""


class _LaneFull(Exception):
    """The request belongs in a lane that has no free place."""

    def __init__(self, lane: int) -> None:
        self.lane = lane


class Lanes:
    """All the lanes of one server, and their threads."""

    def __init__(self) -> None:
        count = len(LANE_FRAMES) + 1
        self._lanes = [asyncio.Semaphore(LANE_PLACES) for _ in range(count)]
        self._threads = ThreadPoolExecutor(count * LANE_PLACES, thread_name_prefix="read")

    async def run(self, work: Callable[[ReportFrames], Result]) -> Result:
        """Calls `work` in a thread, perhaps more than once. Cancelling this call stops it at its next report."""
        loop = asyncio.get_running_loop()
        lane = 0
        while True:
            await self._lanes[lane].acquire()
            place = _Place(self._lanes, lane, loop)
            running = loop.run_in_executor(self._threads, work, place.report)
            running.add_done_callback(place.release)
            try:
                # The shield keeps the place taken until the thread has really stopped.
                return await asyncio.shield(running)
            except _LaneFull as full:
                lane = full.lane
            finally:
                place.abandoned.set()


class _Place:
    """The place that one running request holds. Only the event loop touches the semaphores."""

    def __init__(self, lanes: list[asyncio.Semaphore], lane: int, loop: asyncio.AbstractEventLoop) -> None:
        self._lanes = lanes
        self._lane = lane
        self._loop = loop
        self.abandoned = threading.Event()

    def report(self, frames: int) -> None:
        if self.abandoned.is_set():
            raise _Abandoned
        lane = bisect_left(LANE_FRAMES, frames)
        if lane > self._lane:
            asyncio.run_coroutine_threadsafe(self._move(lane), self._loop).result()

    async def _move(self, lane: int) -> None:
        if self._lanes[lane].locked():
            raise _LaneFull(lane)
        await self._lanes[lane].acquire()
        self._lanes[self._lane].release()
        self._lane = lane

    def release(self, running: asyncio.Future[Any]) -> None:
        self._lanes[self._lane].release()
        running.exception()  # or asyncio would log the error of work that nobody waits for
