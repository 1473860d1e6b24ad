"""Keeps a registry's champion loaded."""

import ctypes
import gc
import threading
import time
from dataclasses import dataclass

from filmgate import storage
from filmgate.base.console import say, warn
from filmgate.base.errors import Failure
from filmgate.inference.model import Model
from filmgate.inference.server.drift import DriftWindow
from filmgate.inference.warm_up import warm_up_requests
from filmgate.registry import Registry, StoredModel, Version
from filmgate.registry.versions import find_version, lineage

RETRY_SECONDS = 10
"""How long a version that could not be loaded is left alone."""


@dataclass(frozen=True, eq=False)
class Served:
    """A request takes one of these at its start, and uses no other."""

    model: Model
    version: Version | None
    report: str | None
    """The key of the run that judged it."""
    drift: DriftWindow


class Follower:
    def __init__(self, location: str) -> None:
        self.registry, self._failed, self._said = Registry(location), (0, 0.0), ""
        versions = self.registry.versions()
        self.latest = versions[-1].number if versions else None
        """The champion's number, whether or not it could be loaded."""
        self.served = self._last_whole(versions) if versions else _warmed(*find_version(location))

    def follow(self, seconds: float, stopped: threading.Event) -> None:
        while self.latest and not stopped.wait(seconds):
            try:
                self.refresh()
            except Exception as error:  # whatever happens to the registry, the model in hand goes on serving
                if (text := f"version {self.served.model.version} stays in service. {error}") != self._said:
                    warn(text)
                    self._said = text

    def refresh(self) -> None:
        self.latest = number = max(self.registry.numbers(), default=self.latest or 0)
        if number == self.served.model.version or (number == self._failed[0] and time.monotonic() < self._failed[1]):
            return
        self._failed = number, time.monotonic() + RETRY_SECONDS
        self.served, self._failed = self._load(self.registry.version(number)), (0, 0)
        say(f"Serving version {number}")
        _give_memory_back()

    def _last_whole(self, versions: list[Version]) -> Served:
        """A restart must not end the service because a version that was never taken is damaged."""
        first, *later = lineage(versions)[0]
        for version in reversed(later):
            try:
                return self._load(version)
            except Failure as error:
                warn(f"version {version.number} is not served. {error}")
        return self._load(first)

    def _load(self, version: Version) -> Served:
        (stored := self.registry.model(version.model)).require_whole()
        outcomes = [version.outcome] if version.outcome else self.registry.outcomes()
        judged = sorted((each for each in outcomes if each.model == version.model), key=lambda x: x.verdict.passed)
        report = next((x.key for x in reversed(judged) if storage.exists(self.registry.report(x.key))), None)
        return _warmed(stored, version.number, version, report)


def _warmed(
    stored: StoredModel, number: int | None, version: Version | None = None, report: str | None = None
) -> Served:
    model = Model(stored, number)
    for signature, tensors in warm_up_requests(model.export):
        model.export.run(signature, tensors)
    if stored.card.extraction:
        _ = model.reader.extractor
    return Served(model, version, report, DriftWindow(stored.card, model.main.tag_rates))


def _give_memory_back() -> None:
    """A SavedModel is full of cycles, and glibc keeps what is freed."""
    time.sleep(0.2)  # for the requests that still hold the old model
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
