"""The registry: every model that was pushed, which one is the champion, and how each run ended."""

import re
import shlex
from collections.abc import Sequence
from functools import partial
from posixpath import basename

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.registry.documents import Hold, Outcome, Shares, Version
from filmgate.registry.migrations import UNRECORDED_SHARES
from filmgate.registry.stored_model import EXPORT, WEIGHTS, StoredModel
from filmgate.registry.verdict import Check


class Registry:
    def __init__(self, location: str) -> None:
        self.location = location

    def numbers(self) -> list[int]:
        matches = (re.fullmatch(r"(\d+)\.json", name) for name in storage.names(self.path("versions")))
        return sorted(int(match[1]) for match in matches if match)

    def version(self, number: int) -> Version:
        if number not in self.numbers():
            raise InputError(f"{self.location} has no version {number}")
        return Version.read(self.path("versions", f"{number}.json"))

    def versions(self) -> list[Version]:
        return [Version.read(self.path("versions", f"{number}.json")) for number in self.numbers()]

    def champion(self) -> Version | None:
        numbers = self.numbers()
        return Version.read(self.path("versions", f"{numbers[-1]}.json")) if numbers else None

    def model(self, fingerprint: str) -> StoredModel:
        return StoredModel(self.path("models", fingerprint))

    def outcome(self, key: str) -> Outcome | None:
        return Outcome.find(self.path("outcomes", f"{key}.json"))

    def outcomes(self) -> list[Outcome]:
        """Oldest first."""
        files = [file for file in storage.walk(self.path("outcomes")) if not basename(file.uri).startswith(".")]
        found = [Outcome.read(file.uri) for file in sorted(files, key=lambda file: file.modified)]
        return sorted(found, key=lambda outcome: outcome.created)

    def report(self, key: str) -> str:
        return self.path("reports", f"{key}.html")

    def tables(self, key: str) -> str:
        """The folder of a report's CSV files."""
        return self.path("reports", key)

    def hold(self) -> Hold | None:
        return Hold.find(self.path("hold.json"))

    def shares(self) -> Shares | None:
        """The shares of its videos that the project holds out. None for a new project."""
        recorded = Shares.find(self.path("shares.json"))
        if recorded is None and (self.numbers() or storage.names(self.path("outcomes"))):
            return Shares(**UNRECORDED_SHARES)
        return recorded

    def command(self, action: str, *options: str) -> str:
        """A command that does the same from any folder, at any time."""
        return f"`{shlex.join(['filmgate', 'registry', action, '--registry', self.location, *options])}`"

    def promote_command(self, model: str) -> str:
        return self.command("promote", "--model", model, "--reason", "Overrules the gate")

    def objections(self, model: StoredModel) -> list[Check]:
        """The decisions of people that keep a model from being pushed, whatever its scores."""
        name, found, check = model.card.fingerprint, [], partial(Check, subject="registry", outcome="failed")
        if rollback := self._withdrawal(model):
            when = f"when version {rollback.number} rolled back ({rollback.reason.rstrip('.')})"
            detail = f"These weights were withdrawn {when}. Only {self.promote_command(name)} brings them back."
            found.append(check(rule="withdrawn", detail=detail))
        if hold := self.hold():
            detail = f"The registry is on hold ({hold.reason.rstrip('.')}) until {self.command('release')}."
            found.append(check(rule="hold", detail=detail))
        return found

    def _withdrawal(self, model: StoredModel) -> Version | None:
        """The rollback that withdrew this model's weights, if they are not those of a version in good standing."""
        line, withdrawn = lineage(self.versions())
        if not withdrawn:
            return None
        ours = model.identity().difference(*map(self.identity, line))
        return next((rollback for version, rollback in withdrawn if ours & self.identity(version)), None)

    def identity(self, version: Version) -> set[str]:
        model = self.model(version.model)
        return {version.model, *(version.identity or ([] if model.damage() else model.identity()))}

    def record(self, outcome: Outcome) -> None:
        """The first outcome under a key stands, unless it was provisional."""
        uri = self.path("outcomes", f"{outcome.key}.json")
        if not outcome.create(uri) and Outcome.read(uri).verdict.is_provisional:
            storage.write_bytes(uri, outcome.encode())

    def serving(self, number: int) -> str:
        return self.path("serving", str(number))

    def published(self) -> list[int]:
        return sorted(int(name) for name in storage.names(self.path("serving")) if name.isdecimal())

    def path(self, *names: str) -> str:
        return storage.join(self.location, *names)


def lineage(versions: Sequence[Version]) -> tuple[list[Version], list[tuple[Version, Version]]]:
    """The versions in good standing, the champion last; and each withdrawn one, with the rollback that withdrew it."""
    line: list[Version] = []
    withdrawn: list[tuple[Version, Version]] = []
    for version in versions:
        if version.action == "rollback":
            models = [each.model for each in line]
            cut = len(models) - 1 - models[::-1].index(version.model) if version.model in models else len(line) - 1
            withdrawn += [(each, version) for each in line[cut:]]
            line = [each for each in line[:cut] if each.model not in models[cut:]]
        withdrawn = [pair for pair in withdrawn if pair[0].model != version.model]
        line.append(version)
    return line, withdrawn


def find_model(location: str) -> StoredModel:
    """The whole model that a location means: a registry's champion, a model's folder, or a folder of `serving/`."""
    return find_version(location)[0]


def find_version(location: str) -> tuple[StoredModel, int | None]:
    """The same, with its version's number unless the location is the model's own folder."""
    above, registry = storage.parent(location), Registry(location)
    if basename(above) == "serving" and basename(location).isdecimal():
        version: Version | None = (registry := Registry(storage.parent(above))).version(int(basename(location)))
    else:
        version = registry.champion()
    model = (
        registry.model(version.model) if version else StoredModel(above if basename(location) == EXPORT else location)
    )
    if not version and not any(storage.exists(model.path(name)) for name in (EXPORT, WEIGHTS)):
        raise InputError(f"{location} holds no trained model: expected a registry with a version, or a model's folder")
    model.require_whole()
    return model, version.number if version else None
