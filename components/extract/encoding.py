"""Encodes the video files whose features a folder lacks, and shows how far that has come."""

import threading
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from rich.progress import BarColumn, Progress, TextColumn

from filmgate import storage
from filmgate.base.console import console, counted, say
from filmgate.base.errors import system_faults
from filmgate.encoders.cards import Extraction
from filmgate.hardware.tensorflow_setup import set_up_inference
from filmgate.sources.clips import FeatureFolder, LiveFeatures
from filmgate.sources.rows import Row
from filmgate.storage.backend import File

if TYPE_CHECKING:
    from filmgate.encoders.extractor import Extractor

TASK_CLIPS = 32
TASK_BYTES = 32 << 20
"""A worker takes so much at a time, and decodes ahead within it."""
LINE_SECONDS = 15
CHECKING_THREADS = 8


def encode_missing(
    clips: Mapping[str, Row], folder: FeatureFolder, flags: Sequence[str] = (), checked: Container[str] | None = None
) -> list[str]:
    """Encodes the clips whose features the folder lacks, and returns their digests.

    `clips` are rows by their digests, and `flags` are Beam's options. Stored features that are damaged, and faults that
    may have passed, count as lacking. To spare reading them all, `checked` can say which digests to look into.
    """
    stored = folder.digests() & clips.keys()
    doubtful = [digest for digest in stored if checked is None or digest in checked]
    with ThreadPoolExecutor(CHECKING_THREADS) as pool:
        settled = pool.map(folder.is_settled, doubtful)
        stored -= {digest for digest, is_settled in zip(doubtful, settled, strict=True) if not is_settled}
    missing = [row for digest, row in clips.items() if digest not in stored]
    say(f"Extract: encoding {len(missing):,} of {counted(len(clips), 'video')} with {folder.extraction.image.name}")
    if missing:
        from filmgate.runs.beam_runner import run_on_each  # Beam is slow to import

        with _progress({row.digest: row.files[0] for row in missing}, folder):
            run_on_each("Encode", list(_tasks(missing)), partial(_encode, folder=folder), flags)
        _extractor.cache_clear()
    return [row.digest for row in missing]


def _tasks(rows: Sequence[Row]) -> Iterator[list[Row]]:
    task: list[Row] = []
    for row in rows:
        task.append(row)
        if len(task) == TASK_CLIPS or sum(each.files[0].size for each in task) >= TASK_BYTES:
            yield task
            task = []
    if task:
        yield task


@lru_cache(1)
def _extractor(extraction: Extraction) -> "Extractor":
    """A worker loads the encoders once."""
    from filmgate.encoders.extractor import Extractor

    set_up_inference()
    return Extractor(extraction)


def _encode(rows: list[Row], folder: FeatureFolder) -> None:
    """Each video is stored as it ends, so a kill loses no more than the one in hand."""
    with system_faults():
        results = LiveFeatures(_extractor(folder.extraction)).read(rows)
        for row, result in zip(rows, results, strict=True):
            file = row.files[0]
            # What was read of a file that has changed does not belong under the digest that it had.
            if storage.stat(file.uri) == file:
                folder.write(row.digest, result)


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
            if done := [usual + files[content].size for content in folder.digests() & files.keys()]:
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
