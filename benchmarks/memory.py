"""Private memory on Linux. Mapped files are left out, since the kernel takes their pages back at will."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SAMPLING_SECONDS = 0.02


def private_megabytes(process_id: int | str = "self") -> float:
    """The private memory that a process holds now."""
    status = Path(f"/proc/{process_id}/status").read_text()
    kilobytes = int(re.findall(r"RssAnon:\s*(\d+)", status)[0])
    return kilobytes / 1024


@contextmanager
def sampled(read: Callable[[], T]) -> Iterator[list[T]]:
    """Yields a list to which a thread adds `read()` while the block runs. It is never empty."""
    samples = [read()]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(SAMPLING_SECONDS):
            samples.append(read())

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


@contextmanager
def peak_private_megabytes() -> Iterator[Callable[[], float]]:
    """Yields a function that returns the most private memory that this process has held in the block."""
    with sampled(private_megabytes) as samples:
        yield lambda: max(samples)
