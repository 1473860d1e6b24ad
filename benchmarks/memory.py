"""Private memory on Linux. Mapped files are left out, since the kernel takes their pages back at will."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def peak_private_megabytes() -> Iterator[Callable[[], float]]:
    samples, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            samples.append(int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: max(samples)
    finally:
        done.set()
