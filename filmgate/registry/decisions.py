"""A person's decisions over the gate's. Each is a new version, with its reason on the record."""

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.base.fingerprints import is_fingerprint
from filmgate.registry.documents import Hold, Outcome, Version
from filmgate.registry.publishing import commit, mend, repair
from filmgate.registry.stored_model import StoredModel
from filmgate.registry.verdict import Verdict
from filmgate.registry.versions import Registry, find_model, lineage

LISTED_CANDIDATES = 5


def roll_back(registry: Registry, number: int | None, reason: str, then_hold: bool = False) -> Version:
    """Serves an earlier version again: by default, the one that the champion replaced."""
    versions = registry.versions()
    earlier = [each for each in lineage(versions)[0] if each.model != versions[-1].model]
    if number is None and not earlier:
        raise InputError(f"{registry.location} has no earlier model to go back to")
    target = earlier[-1] if number is None else registry.version(number)
    _expect_other(versions[-1], target.model)
    model = registry.model(target.model)
    if damage := mend(registry, target):
        raise InputError(f"Cannot go back to version {target.number}. {model.describe(damage)}. {way_back(registry)}")
    if then_hold:
        hold(registry, reason)  # first, so that no run can push in between
    version = Version(
        number=versions[-1].number + 1, model=target.model, action="rollback", reason=reason, metrics=target.metrics
    )
    return _commit(registry, version, model)


def way_back(registry: Registry) -> str:
    """What to do when a model is damaged: a sentence with the command that goes back to the latest whole one."""
    line, _ = lineage(registry.versions())
    for version in reversed(line):
        if version.model != line[-1].model and not registry.model(version.model).damage():
            options = "--to", str(version.number), "--reason", "A later model is damaged"
            return f"Restore it from a backup, or use {registry.command('rollback', *options)}."
    return "No earlier model is whole: restore it from a backup, promote a candidate, or start a new registry."


def hold(registry: Registry, reason: str) -> None:
    storage.write_bytes(registry.path("hold.json"), Hold(reason=reason).encode())


def release(registry: Registry) -> None:
    storage.remove(registry.path("hold.json"))


def promote(registry: Registry, which: str | None, reason: str) -> Version:
    """Serves a candidate whatever the gate said. `which` is its fingerprint or its folder.

    With no candidate named, it refuses and lists the recent ones: a run may have ended since the user last looked.
    """
    champion = registry.champion()
    outcomes = registry.outcomes()
    if not which:
        raise InputError(_candidates_to_choose_from(registry, outcomes, reason))
    model = _candidate(registry, outcomes, which)
    name = model.card.fingerprint
    _expect_other(champion, name)
    verdict = next((outcome.verdict for outcome in reversed(outcomes) if outcome.model == name), None)
    for check in verdict.checks if verdict else []:
        if check.rule == "sound" and check.rejects:
            raise InputError(f"Model {name} cannot be served. {check.detail}")
    number, metrics = champion.number + 1 if champion else 1, verdict.metrics if verdict else {}
    return _commit(
        registry, Version(number=number, model=name, action="promote", reason=reason, metrics=metrics), model, verdict
    )


def _candidates_to_choose_from(registry: Registry, outcomes: list[Outcome], reason: str) -> str:
    """A message with the latest rejected candidates, each with the command that promotes it."""
    champion = registry.champion()
    latest: dict[str, Outcome] = {}
    for outcome in reversed(outcomes):
        if outcome.status == "rejected" and not (champion and champion.model == outcome.model):
            latest.setdefault(outcome.model, outcome)
    if not latest:
        return f"Name the model to promote, with --model. {registry.location} knows of no rejected candidate."
    lines = ["Name the model to promote, with --model. These were rejected last:"]
    for outcome in list(latest.values())[:LISTED_CANDIDATES]:
        lines.append(f"  {outcome.created:%Y-%m-%d %H:%M} UTC: {outcome.verdict.reason}")
        lines.append(f"    {registry.command('promote', '--model', outcome.model, '--reason', reason)}")
    return "\n".join(lines)


def _candidate(registry: Registry, outcomes: list[Outcome], which: str) -> StoredModel:
    """A whole copy of the model, from the registry or from a work folder."""
    if not is_fingerprint(which):
        return find_model(storage.resolve(which))
    folders = [outcome.candidate for outcome in outcomes if outcome.model == which]
    copies = [registry.model(which), *map(StoredModel, folders)]
    for model in copies:
        if not model.damage():
            return model
    for model in copies:
        if model.exists:
            model.require_whole()
    if not folders:
        raise InputError(f"{registry.location} knows of no model {which}")
    raise InputError(f"The candidate is no longer at {folders[-1]}. If it has moved, give its folder as --model.")


def _expect_other(champion: Version | None, model: str) -> None:
    if champion and champion.model == model:
        raise InputError(f"Model {model} is the champion already, as version {champion.number}")


def _commit(registry: Registry, version: Version, model: StoredModel, verdict: Verdict | None = None) -> Version:
    # A push that was killed may not have recorded its outcome, without which the next run would repeat it.
    repair(registry)
    if not commit(registry, version, model, verdict):
        raise Failure(f"Version {version.number} was pushed meanwhile, and stays the champion. Look, and try again.")
    return version
