"""A person's decisions over the gate's. Each is a new version, with its reason on the record."""

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.base.fingerprints import is_fingerprint
from filmgate.registry.documents import Hold, Outcome, Version
from filmgate.registry.forgetting import erase_models, erasure_note
from filmgate.registry.forgotten import forgotten_hashes
from filmgate.registry.publishing import commit, mend, repair
from filmgate.registry.stored_model import StoredModel
from filmgate.registry.verdict import Verdict
from filmgate.registry.versions import Registry, find_model, lineage

LISTED_CANDIDATES = 5


def roll_back(registry: Registry, number: int | None, reason: str, then_hold: bool = True) -> Version:
    """Serves the model of version `number` again, and returns the new version that does so.

    With no number, it goes back to the model that the champion replaced. `then_hold` puts the registry on hold.
    """
    versions = registry.versions()
    standing, _ = lineage(versions)
    erased = registry.erased()
    earlier = [version for version in standing if version.model not in {versions[-1].model, *erased}]
    if number is None and not earlier:
        why = ": those that had seen a forgotten video were erased" if erased else ""
        raise InputError(f"{registry.location} has no earlier model to go back to{why}")
    target = earlier[-1] if number is None else registry.version(number)
    champion = versions[-1]
    _refuse_if_champion(champion, target.model)

    model = registry.model(target.model)
    damage = [] if target.model in erased else mend(registry, target)
    if registry.must_forget(target.model, model):
        erase_models(registry, forgotten_hashes(registry.location))  # a pruned model has just been restored
        raise InputError(f"Cannot go back. {erasure_note(target.number)}")
    if damage:
        advice = recovery_advice(registry)
        raise InputError(f"Cannot go back to version {target.number}. {model.describe(damage)}. {advice}")
    if then_hold:
        hold(registry, reason)  # first, so that no run can push in between
    version = Version(
        number=champion.number + 1, model=target.model, action="rollback", reason=reason, metrics=target.metrics
    )
    return _commit(registry, version, model)


def recovery_advice(registry: Registry) -> str:
    """Advice for a damaged model: a sentence with the command that rolls back to the latest undamaged one."""
    standing, _ = lineage(registry.versions())
    for version in reversed(standing):
        if version.model != standing[-1].model and not registry.model(version.model).damage():
            command = registry.command("rollback", "--to", str(version.number), "--reason", "A later model is damaged")
            return f"Restore it from a backup, or use {command}."
    return "No earlier model is whole: restore it from a backup, promote a candidate, or start a new registry."


def hold(registry: Registry, reason: str) -> None:
    """Keeps runs from pushing to the registry until `release`."""
    storage.write_bytes(registry.path("hold.json"), Hold(reason=reason).encode())


def release(registry: Registry) -> None:
    """Ends the registry's hold, if it has one."""
    storage.remove(registry.path("hold.json"))


def promote(registry: Registry, candidate: str | None, reason: str) -> Version:
    """Serves a candidate whatever the gate said, and returns the new version.

    `candidate` is a model's fingerprint or its folder. With none, this refuses and lists the recent candidates: a run
    may have ended since the user last looked.
    """
    champion = registry.champion()
    outcomes = registry.outcomes()
    if not candidate:
        raise InputError(_candidates_to_choose_from(registry, outcomes, reason))
    model = _find_candidate(registry, outcomes, candidate)
    name = model.card.fingerprint
    _refuse_if_champion(champion, name)

    verdicts = [outcome.verdict for outcome in outcomes if outcome.model == name]
    verdict = verdicts[-1] if verdicts else None
    if verdict:
        _refuse_if_unsound(verdict, name)
    version = Version(
        number=champion.number + 1 if champion else 1,
        model=name,
        action="promote",
        reason=reason,
        metrics=verdict.metrics if verdict else {},
    )
    return _commit(registry, version, model, verdict)


def _candidates_to_choose_from(registry: Registry, outcomes: list[Outcome], reason: str) -> str:
    """A message with the latest rejected candidates, each with the command that promotes it."""
    champion = registry.champion()
    latest: dict[str, Outcome] = {}
    for outcome in reversed(outcomes):
        is_champion = champion is not None and champion.model == outcome.model
        if outcome.status == "rejected" and not is_champion:
            latest.setdefault(outcome.model, outcome)
    if not latest:
        return f"Name the model to promote, with --model. {registry.location} knows of no rejected candidate."
    lines = ["Name the model to promote, with --model. These were rejected last:"]
    for outcome in list(latest.values())[:LISTED_CANDIDATES]:
        lines.append(f"  {outcome.created:%Y-%m-%d %H:%M} UTC: {outcome.verdict.reason}")
        lines.append(f"    {registry.command('promote', '--model', outcome.model, '--reason', reason)}")
    return "\n".join(lines)


def _find_candidate(registry: Registry, outcomes: list[Outcome], candidate: str) -> StoredModel:
    """An undamaged copy of the model that a fingerprint or a folder names, from the registry or a work folder."""
    if not is_fingerprint(candidate):
        return find_model(storage.resolve(candidate))
    if candidate in registry.erased():
        raise InputError(f"Model {candidate} was erased, since it had seen a video that is now forgotten")
    folders = [outcome.candidate for outcome in outcomes if outcome.model == candidate]
    copies = [registry.model(candidate), *map(StoredModel, folders)]
    for model in copies:
        if not model.damage():
            return model
    for model in copies:
        if model.exists:
            model.require_whole()  # raises, and names the damaged files
    if not folders:
        raise InputError(f"{registry.location} knows of no model {candidate}")
    raise InputError(f"The candidate is no longer at {folders[-1]}. If it has moved, give its folder as --model.")


def _refuse_if_unsound(verdict: Verdict, model: str) -> None:
    for check in verdict.checks:
        if check.rule == "sound" and check.rejects:
            raise InputError(f"Model {model} cannot be served. {check.detail}")


def _refuse_if_champion(champion: Version | None, model: str) -> None:
    if champion and champion.model == model:
        raise InputError(f"Model {model} is the champion already, as version {champion.number}")


def _commit(registry: Registry, version: Version, model: StoredModel, verdict: Verdict | None = None) -> Version:
    # A push that was killed may not have recorded its outcome, without which the next run would repeat it.
    repair(registry)
    if not commit(registry, version, model, verdict):
        raise Failure(f"Version {version.number} was pushed meanwhile, and stays the champion. Look, and try again.")
    return version
