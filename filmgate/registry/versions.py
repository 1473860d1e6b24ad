"""The registry: every model that was pushed, which one is the champion, and how each run ended.

A create-only write of `versions/N.json` is the one commit. Whatever follows from it can be redone by
any later run, so a push that is killed at any moment has either happened or not.
"""

import re
from datetime import UTC, datetime
from posixpath import basename
from typing import Literal

from pydantic import Field

from filmgate import storage
from filmgate.config import Split
from filmgate.registry.stored_model import EXPORT, StoredModel
from filmgate.registry.verdict import Verdict
from filmgate.runtime import Document, InputError


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Outcome(Document):
    """How the run on some data and config ended."""

    key: str
    model: str
    """The candidate's fingerprint."""
    candidate: str
    """The candidate's folder in the run's work folder."""
    verdict: Verdict
    videos: dict[Split, int]
    created: datetime = Field(default_factory=_now)

    @property
    def status(self) -> Literal["pushed", "rejected"]:
        return "pushed" if self.verdict.passed else "rejected"


class Version(Document):
    number: int
    model: str
    action: Literal["push", "rollback", "promote"] = "push"
    reason: str
    metrics: dict[str, float]
    outcome: Outcome | None = None
    created: datetime = Field(default_factory=_now)


class Registry:
    def __init__(self, location: str) -> None:
        self.location = location

    def numbers(self) -> list[int]:
        matches = (re.fullmatch(r"(\d+)\.json", name) for name in storage.names(self._path("versions")))
        return sorted(int(match[1]) for match in matches if match)

    def version(self, number: int) -> Version:
        if number not in self.numbers():
            raise InputError(f"{self.location} has no version {number}")
        return Version.read(self._path("versions", f"{number}.json"))

    def versions(self) -> list[Version]:
        return [Version.read(self._path("versions", f"{number}.json")) for number in self.numbers()]

    def champion(self) -> Version | None:
        numbers = self.numbers()
        return self.version(numbers[-1]) if numbers else None

    def model(self, fingerprint: str) -> StoredModel:
        return StoredModel(self._path("models", fingerprint))

    def outcome(self, key: str) -> Outcome | None:
        return Outcome.find(self._path("outcomes", f"{key}.json"))

    def outcomes(self) -> list[Outcome]:
        """Oldest first."""
        files = [file for file in storage.walk(self._path("outcomes")) if not basename(file.uri).startswith(".")]
        found = [Outcome.read(file.uri) for file in sorted(files, key=lambda file: file.modified)]
        return sorted(found, key=lambda outcome: outcome.created)

    def report(self, key: str) -> str:
        return self._path("reports", f"{key}.html")

    def store(self, model: StoredModel, verdict: Verdict | None) -> None:
        stored = self.model(model.card.fingerprint)
        if not stored.is_whole:
            storage.copy(model.folder, stored.folder)
        if verdict:
            # The latest one: a model that lost a race is judged again, against another champion.
            storage.write_bytes(stored.path("verdict.json"), verdict.encode())

    def record(self, outcome: Outcome) -> None:
        outcome.create(self._path("outcomes", f"{outcome.key}.json"))

    def commit(self, version: Version) -> bool:
        """Makes a stored model the champion, unless another has taken that number."""
        committed = version.create(self._path("versions", f"{version.number}.json"))
        self.repair()
        return committed

    def repair(self) -> None:
        """Writes the champion's `serving/` copy and its run's outcome, if a killed push left them out."""
        if champion := self.champion():
            serving = self._path("serving", str(champion.number))
            if not storage.exists(storage.join(serving, "saved_model.pb")):
                # A damaged copy must go. The second look spares one that another run has just published.
                if storage.exists(serving) and not storage.exists(storage.join(serving, "saved_model.pb")):
                    storage.remove(serving)
                storage.copy(self.model(champion.model).path(EXPORT), serving)
            if champion.outcome and not self.outcome(champion.outcome.key):
                self.record(champion.outcome)

    def _path(self, *names: str) -> str:
        return storage.join(self.location, *names)


def find_model(location: str) -> StoredModel:
    """The model that a location means: a registry's champion, a model's folder, or a folder of `serving/`."""
    above = storage.parent(location)
    if basename(above) == "serving" and basename(location).isdecimal():
        registry = Registry(storage.parent(above))
        return registry.model(registry.version(int(basename(location))).model)
    if champion := Registry(location).champion():
        return Registry(location).model(champion.model)
    model = StoredModel(above if basename(location) == EXPORT else location)
    if not model.is_whole:
        raise InputError(f"{location} holds no trained model: expected a registry with a version, or a model's folder")
    return model
