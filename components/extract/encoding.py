"""Encodes the video files whose features a folder lacks, and shows how far that has come."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from rich.progress import BarColumn, Progress, TextColumn

from filmgate import storage
from filmgate.data.sources.clips import FeatureFolder, LiveFeatures
from filmgate.encoders.cards import Extraction
from filmgate.runtime.console import console, counted, say
from filmgate.runtime.errors import Failure, system_faults
from filmgate.storage.backend import File

if TYPE_CHECKING:
    from filmgate.encoders.extractor import Extractor

TASK_CLIPS = 32
TASK_BYTES = 32 << 20
"""A worker takes so much at a time, and decodes ahead within it."""
LINE_SECONDS = 15


def encode_missing(files: Mapping[str, File], folder: FeatureFolder, flags: Sequence[str] = ()) -> int:
    """`files` are by their checksums. Returns how many were encoded."""
    done = folder.contents()
    missing = {content: file for content, file in files.items() if content not in done}
    say(f"Extract: encoding {len(missing):,} of {counted(len(files), 'video')} with {folder.extraction.image.name}")
    if missing:
        from filmgate.runtime.beam_runner import run_on_each  # Beam is slow to import

        with _progress(missing, folder):
            run_on_each("Encode", list(_tasks(missing)), partial(_encode, folder=folder), flags)
        _extractor.cache_clear()
    return len(missing)


def _tasks(files: Mapping[str, File]) -> Iterator[dict[str, File]]:
    task: dict[str, File] = {}
    for content, file in files.items():
        task[content] = file
        if len(task) == TASK_CLIPS or sum(each.size for each in task.values()) >= TASK_BYTES:
            yield task
            task = {}
    yield from [task] if task else []


@lru_cache(1)
def _extractor(extraction: Extraction) -> "Extractor":
    """A worker loads the encoders once."""
    from filmgate.encoders.extractor import Extractor

    return Extractor(extraction)


def _encode(files: dict[str, File], folder: FeatureFolder) -> None:
    """Each video is stored as it ends, so a kill loses no more than the one in hand."""
    with system_faults():
        results = LiveFeatures(_extractor(folder.extraction)).read(list(files.values()))
        for (content, file), found in zip(files.items(), results, strict=True):
            if storage.stat(file.uri) != file:
                raise Failure(f"{file.uri} has changed since this run listed it. Run again once it is written.")
            folder.write(content, found)


@contextmanager
def _progress(files: Mapping[str, File], folder: FeatureFolder) -> Iterator[None]:
    """Workers may be anywhere, so it watches what they store. Half of the time goes by a file's size, and half not."""
    usual = sum(file.size for file in files.values()) / len(files)
    total, ended, on_terminal = 2 * usual * len(files), threading.Event(), console().is_terminal
    columns = BarColumn(bar_width=24), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console(), transient=True, disable=not on_terminal)
    task = bar.add_task("Loading the encoders", total=total)

    def watch() -> None:
        first: tuple[float, float] | None = None
        while not ended.wait(1 if on_terminal and storage.is_local(folder.folder) else LINE_SECONDS):
            if done := [usual + files[content].size for content in folder.contents() & files.keys()]:
                size, started = first = first or (sum(done), time.monotonic())
                status = f"{len(done):,}/{len(files):,} videos"
                if sum(done) > size:
                    left = (total - sum(done)) * (time.monotonic() - started) / (sum(done) - size)
                    status += f"  {timedelta(seconds=round(left))} left"
                bar.update(task, completed=sum(done), description=status)
                if not on_terminal:
                    say(f"  {status}")

    (watcher := threading.Thread(target=watch, name="progress", daemon=True)).start()
    try:
        with bar if on_terminal else nullcontext():
            yield
    finally:
        ended.set()
        watcher.join()
