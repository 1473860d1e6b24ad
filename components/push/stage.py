"""Records the run in the registry, and commits the candidate if its verdict allows."""

from filmgate import storage
from filmgate.base.console import say
from filmgate.base.errors import Failure
from filmgate.registry import Outcome, Registry, StoredModel, Version
from filmgate.registry.publishing import commit
from filmgate.runs.journal import Journal
from filmgate.runs.manifests import REPORT, Evaluation, Snapshot


def step(snapshot_path: str, evaluation_path: str, run: str) -> str:
    snapshot = Snapshot.read(snapshot_path)
    with Journal(snapshot.workdir, run).step("push") as publish:
        publish(outcome := push(snapshot, Evaluation.read(evaluation_path)))
    return outcome.status


def push(snapshot: Snapshot, evaluation: Evaluation) -> Outcome:
    registry, verdict = Registry(snapshot.registry), evaluation.verdict
    candidate = StoredModel(snapshot.folder("models", evaluation.model))
    if verdict.passed:
        candidate.require_whole()
        verdict = verdict.overruled(registry.objections(candidate))  # a person may have decided since the gate ran
    if evaluation.shares and registry.shares() is None:
        evaluation.shares.create(registry.path("shares.json"))
    outcome = Outcome(
        key=snapshot.key,
        model=evaluation.model,
        candidate=candidate.folder,
        registry=registry.location,
        verdict=verdict,
        videos=evaluation.videos,
        resolution=evaluation.resolution,
    )
    storage.copy(snapshot.folder("evaluations", evaluation.fingerprint, REPORT), registry.report(snapshot.key))
    if storage.exists(tables := snapshot.folder("evaluations", evaluation.fingerprint, snapshot.key)):
        for name in storage.names(tables):
            storage.copy(storage.join(tables, name), storage.join(registry.tables(snapshot.key), name))
    if not verdict.passed:
        registry.record(outcome)
        say("Push: recorded the rejection")
        return outcome

    number = (snapshot.champion or 0) + 1
    version = Version(
        number=number, model=outcome.model, reason=verdict.reason, metrics=verdict.metrics, outcome=outcome
    )
    # A retry of this step, or a twin of this run, may have made the very same commit.
    if not commit(registry, version, candidate, verdict) and not _made_by(registry.version(number), snapshot.key):
        raise Failure(
            f"Another run pushed version {number} while this candidate was being judged, so it was not pushed. "
            "Run again to judge it against the new champion; the training is kept."
        )
    say(f"Push: version {number} is in {registry.location}")
    return outcome


def _made_by(version: Version, key: str) -> bool:
    return version.outcome is not None and version.outcome.key == key
