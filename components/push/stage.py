"""Records the run in the registry, and commits the candidate if its verdict allows."""

from filmgate import storage
from filmgate.base.console import say
from filmgate.base.errors import Failure
from filmgate.registry import Outcome, Registry, StoredModel, Version
from filmgate.registry.forgotten import forgotten_hashes
from filmgate.registry.ledger import record_sides
from filmgate.registry.publishing import commit
from filmgate.runs.journal import Journal
from filmgate.runs.manifests import REPORT, Evaluation, Snapshot


def step(snapshot_path: str, evaluation_path: str, run: str) -> str:
    """The pipeline's step. It takes the paths of its two manifests, and returns "pushed" or "rejected"."""
    snapshot = Snapshot.read(snapshot_path)
    with Journal(snapshot.workdir, run).step("push") as publish:
        outcome = push(snapshot, Evaluation.read(evaluation_path))
        publish(outcome)
    return outcome.status


def push(snapshot: Snapshot, evaluation: Evaluation) -> Outcome:
    """Stores the run's report and outcome, and makes a candidate that passed the champion. Returns the outcome."""
    registry = Registry(snapshot.registry)
    candidate = StoredModel(snapshot.folder("models", evaluation.model))
    if forgotten_hashes(registry.location).difference(snapshot.forgotten):
        # Its model may have seen them, and its report may show them.
        raise Failure("Videos were forgotten while this run was under way, so nothing of it is recorded. Run again.")
    verdict = evaluation.verdict
    if verdict.passed:
        candidate.require_whole()
        verdict = verdict.overruled(registry.objections(candidate))  # a person may have decided since the gate ran
    if evaluation.shares and registry.shares() is None:
        evaluation.shares.create(registry.path("shares.json"))
    record_sides(snapshot.folder("datasets", evaluation.dataset), registry.location)
    outcome = Outcome(
        key=snapshot.key,
        model=evaluation.model,
        candidate=candidate.folder,
        registry=registry.location,
        verdict=verdict,
        videos=evaluation.videos,
        resolution=evaluation.resolution,
    )
    _copy_report(snapshot, evaluation, registry)
    if not verdict.passed:
        registry.record(outcome)
        say("Push: recorded the rejection")
        return outcome

    number = (snapshot.champion or 0) + 1
    version = Version(
        number=number, model=outcome.model, reason=verdict.reason, metrics=verdict.metrics, outcome=outcome
    )
    committed = commit(registry, version, candidate, verdict)
    # A retry of this step, or a twin of this run, may have made the very same commit.
    if not committed and not _made_by(registry.version(number), snapshot.key):
        raise Failure(
            f"Another run pushed version {number} while this candidate was being judged, so it was not pushed. "
            "Run again to judge it against the new champion; the training is kept."
        )
    say(f"Push: version {number} is in {registry.location}")
    return outcome


def _copy_report(snapshot: Snapshot, evaluation: Evaluation, registry: Registry) -> None:
    """Copies the report, and the tables that it links to, from the work folder to the registry."""
    storage.copy(snapshot.folder("evaluations", evaluation.fingerprint, REPORT), registry.report(snapshot.key))
    tables = snapshot.folder("evaluations", evaluation.fingerprint, snapshot.key)
    if storage.exists(tables):
        for name in storage.names(tables):
            storage.copy(storage.join(tables, name), storage.join(registry.tables(snapshot.key), name))


def _made_by(version: Version, key: str) -> bool:
    return version.outcome is not None and version.outcome.key == key
