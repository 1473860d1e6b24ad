"""A person's decisions over the gate's. Each is a new version, with its reason on the record."""

from filmgate import storage
from filmgate.registry.stored_model import StoredModel
from filmgate.registry.versions import Outcome, Registry, Version, find_model
from filmgate.runtime import Failure, InputError, is_fingerprint


def roll_back(registry: Registry, number: int | None, reason: str) -> Version:
    """Serves an earlier version again: by default, the one that the champion replaced."""
    versions = registry.versions()
    target = _predecessor(registry, versions) if number is None else registry.version(number)
    version = Version(
        number=versions[-1].number + 1, model=target.model, action="rollback", reason=reason, metrics=target.metrics
    )
    _expect_other(versions[-1], target.model)
    return _commit(registry, version)


def promote(registry: Registry, which: str | None, reason: str) -> Version:
    """Serves a candidate whatever the gate said: by default, the one that was rejected last."""
    champion, outcomes = registry.champion(), registry.outcomes()
    model = _candidate(registry, outcomes, which)
    name = model.card.fingerprint
    _expect_other(champion, name)
    verdict = next((outcome.verdict for outcome in reversed(outcomes) if outcome.model == name), None)
    for check in verdict.checks if verdict else []:
        if check.rule == "sound" and check.rejects:
            raise InputError(f"Model {name} cannot be served. {check.detail}")
    registry.store(model, verdict)
    number, metrics = champion.number + 1 if champion else 1, verdict.metrics if verdict else {}
    return _commit(registry, Version(number=number, model=name, action="promote", reason=reason, metrics=metrics))


def _predecessor(registry: Registry, versions: list[Version]) -> Version:
    """A second rollback goes further back, and not to the model that the first withdrew."""
    line: list[Version] = []
    for version in versions:
        models = [each.model for each in line]
        if version.action == "rollback" and version.model in models:
            del line[models.index(version.model) :]
        line.append(version)
    if len(line) < 2:
        raise InputError(f"{registry.location} has no earlier model to go back to")
    return line[-2]


def _candidate(registry: Registry, outcomes: list[Outcome], which: str | None) -> StoredModel:
    if which and not is_fingerprint(which):
        return find_model(storage.resolve(which))
    if which and registry.model(which).is_whole:
        return registry.model(which)
    matches = [each for each in outcomes if (each.model == which if which else each.status == "rejected")]
    if not matches:
        raise InputError(f"{registry.location} knows of no {f'model {which}' if which else 'rejected candidate'}")
    for model in (registry.model(matches[-1].model), StoredModel(matches[-1].candidate)):
        if model.is_whole:
            return model
    raise InputError(f"The candidate is no longer at {matches[-1].candidate}. If it has moved, give it as --model.")


def _expect_other(champion: Version | None, model: str) -> None:
    if champion and champion.model == model:
        raise InputError(f"Model {model} is the champion already, as version {champion.number}")


def _commit(registry: Registry, version: Version) -> Version:
    # A push that was killed may not have recorded its outcome, without which the next run would repeat it.
    registry.repair()
    if not registry.commit(version):
        raise Failure(f"Version {version.number} was pushed meanwhile, and stays the champion. Look, and try again.")
    return version
