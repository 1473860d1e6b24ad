"""Checks, in seconds, what would otherwise stop a run an hour in. It contacts only what it is given."""

import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from filmgate import storage
from filmgate.base.console import counted
from filmgate.base.errors import Failure, InputError, system_faults
from filmgate.base.redaction import hiding
from filmgate.config import Config
from filmgate.config.private import secrets_in_beam_flags
from filmgate.encoders import sources as encoders
from filmgate.hardware.devices import visible_gpus
from filmgate.hardware.placement import Placement
from filmgate.runs.dask_cluster import count_workers, wants_dask
from filmgate.sources.listing import Source, list_sources
from filmgate.sources.rows import total_bytes
from filmgate.storage.backend import DRAFT

PATIENCE_SECONDS = 5

# A process of its own, since a broken driver can crash it.
_COUNT_GPUS = {
    "tensorflow": (
        "from filmgate.hardware.cuda import preload_cuda; preload_cuda(); import tensorflow as tf; "
        "print(len(tf.config.list_physical_devices('GPU')))"
    ),
    "jax": "import jax; print(sum(device.platform == 'gpu' for device in jax.local_devices()))",
}


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: Literal["ok", "warning", "failed"]
    detail: str


class _Doubt(Failure):
    """A run can go on, but perhaps not as its user expects."""


@dataclass
class Doctor:
    """Each check returns a few words on what it found, or raises."""

    config: Config
    workdir: str
    placement: Placement | None = None
    """Of a run on a cluster, whose hardware is not this machine's."""
    check_endpoint: Callable[[], str] | None = None

    def findings(self) -> list[Finding]:
        with ExitStack() as stack:
            if "gs://" in self.workdir + self.config.model_dump_json():
                from filmgate.storage.objects import retrying_for  # Google's client takes a second to import

                stack.enter_context(retrying_for(PATIENCE_SECONDS))
            data = _finding("data", self._data)
            return [data, *(_finding(name, check) for name, check in self._checks(data.outcome != "failed"))]

    def _checks(self, has_data: bool) -> Iterator[tuple[str, Callable[[], str]]]:
        yield "work folder", partial(_writable, self.workdir)
        yield "registry", partial(_writable, self.config.registry_in(self.workdir))
        if has_data and any(map(_has_clips, self._sources)):
            for name in filter(None, (self.config.extract.encoder, self.config.extract.audio)):
                yield "encoder", partial(_weights, name)
        if self.placement:
            yield "cluster", partial(self._cluster, self.placement)
        else:
            yield from [("disk", self._disk)] if has_data else []
            yield "GPUs", self._gpus
            yield from [("Dask", self._dask)] if wants_dask(self.config.preprocess.beam) else []
        if self.check_endpoint:
            yield "endpoint", self.check_endpoint

    @cached_property
    def _sources(self) -> list[Source]:
        return list_sources(self.config, values=False)

    def _data(self) -> str:
        # The right to list a bucket is not the right to read it.
        for source in {source.role: source for source in self._sources}.values():
            if (file := storage.stat(source.file.uri)) and file.size:
                storage.read_bytes(file.uri, range(1))
        count = len({source.file.uri for source in self._sources})
        return f"{counted(count, 'source')}, {_size(total_bytes(source.file for source in self._sources))}"

    def _disk(self) -> str:
        """The features of video files are far smaller than the files, and are left out."""
        store = total_bytes(source.file for source in self._sources if not _has_clips(source))
        if storage.is_local(self.workdir):
            packed = sum(file.size for file in storage.walk(storage.join(self.workdir, "parts")))
            folder, needed, use = self.workdir, max(0, store - packed), "the packed copy of the data"
        else:
            folder, needed, use = tempfile.gettempdir(), min(store, int(self.config.cache.gigabytes * 1e9)), "the cache"
        found = f"{_size(free := storage.free_bytes(folder))} free in {folder}, and {use} needs about {_size(needed)}"
        if needed > free:
            raise Failure(found)
        return found

    def _gpus(self) -> str:
        backend, workers = self.config.train.backend, self.config.train.workers
        if not find_spec(backend):
            raise InputError(f"train.backend is {backend}, which is not installed: add filmgate's extra")
        if not (present := len(visible_gpus())):
            if "cluster" in self.config.model_fields_set and self.config.cluster.train.gpus:
                raise _Doubt("none here, so `run` would train on the CPU. To check a cluster, give its endpoint")
            return "none, so training uses the CPU"
        done = subprocess.run([sys.executable, "-P", "-c", _COUNT_GPUS[backend]], capture_output=True, text=True)
        if (seen := 0 if done.returncode else int(done.stdout.split()[-1])) < present:
            raise Failure(
                f"this machine has {present}, but {backend} finds {seen}. "
                f"Install filmgate's `{backend}-cuda` extra, and a driver for CUDA 12"
            )
        if present % workers:
            raise InputError(f"train.workers is {workers}, which does not divide this machine's {present} GPUs")
        return f"{backend} finds {seen}"

    def _dask(self) -> str:
        flags = self.config.preprocess.beam
        with hiding(secrets_in_beam_flags(flags)):
            workers = count_workers(flags, PATIENCE_SECONDS)
        if workers == 0:
            raise _Doubt("the scheduler has no worker, and a run would wait for one")
        return "installed" if workers is None else counted(workers, "worker")

    def _cluster(self, placement: Placement) -> str:
        placement.admit(self.config, self.workdir)
        return f"the config suits it, and asks for {counted(placement.cluster.train.gpus, 'GPU')} a worker"


def _finding(name: str, check: Callable[[], str]) -> Finding:
    try:
        with system_faults():
            return Finding(name, "ok", check())
    except Failure as failure:
        return Finding(name, "warning" if isinstance(failure, _Doubt) else "failed", str(failure))


def _has_clips(source: Source) -> bool:
    return getattr(source.file, "has_clips", False)


def _writable(folder: str) -> str:
    """Does all that a run does there, and leaves nothing behind."""
    place = folder
    if storage.is_local(folder):
        place = next(str(path) for path in (Path(folder), *Path(folder).parents) if os.path.lexists(path))
        if not Path(place).is_dir():
            raise InputError(f"{place} is not a folder")
    probe = storage.join(place, f"{DRAFT}{uuid.uuid4().hex[:12]}-doctor")
    try:
        storage.create(probe, b"")
    except OSError as error:  # such as a mounted bucket, which has no hard links
        raise InputError(f"cannot create files in {place}: {error.strerror}") from None
    try:
        storage.read_bytes(probe)
        storage.names(place)
    finally:
        storage.remove(probe)
    return f"{folder} can be written"


def _weights(name: str) -> str:
    """Downloads nothing."""
    origin, files = encoders.source(name), (encoders.CONFIG, encoders.WEIGHTS)
    if isinstance(origin, encoders.Folder):
        if missing := [file for file in files if not storage.stat(storage.join(origin.name, file))]:
            raise InputError(f"{origin.name} has no {' and no '.join(missing)}")
        return f"{origin.name} has its weights"
    if all(map(origin.cached, files)):
        return f"{name} is in the cache"
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        found = get_hf_file_metadata(hf_hub_url(name, encoders.WEIGHTS), timeout=PATIENCE_SECONDS)
    except Exception as error:  # the hub's client and its HTTP library share no base class
        raise Failure(f"the hub does not give {encoders.WEIGHTS} of {name}: {' '.join(str(error).split())}") from None
    return f"{name} will be downloaded: {_size(found.size or 0)}"


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
