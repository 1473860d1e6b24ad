"""From trained weights to a stored candidate, a verdict and a report."""

from datetime import UTC, datetime

import pyarrow as pa

from filmgate import storage
from filmgate.base.console import say, warn
from filmgate.base.fingerprints import fingerprint
from filmgate.components.evaluate.decision import decide
from filmgate.components.evaluate.export import store_model
from filmgate.components.evaluate.export.candidate import Candidate
from filmgate.components.evaluate.gate.corrections import LABEL_DIGESTS, record_labels
from filmgate.components.evaluate.report import About, findings_of, render_page
from filmgate.data.table_writer import save_table
from filmgate.hardware.blas import one_blas_thread
from filmgate.hardware.tensorflow_setup import require_step_gpus, set_up_inference
from filmgate.registry import Registry, StoredModel
from filmgate.registry.documents import Resolution
from filmgate.registry.moved import portable_page
from filmgate.runs.journal import Journal
from filmgate.runs.manifests import REPORT, Dataset, Evaluation, Snapshot, Training
from filmgate.storage.integrity import keep_if_whole

MODEL_VERSION = 2
"""Part of a stored model's fingerprint. Raise it when the same weights would be stored differently."""
VERSION = 4
"""Part of an evaluation's fingerprint. Raise it when the same models would be judged or reported differently."""


def step(
    snapshot_path: str, dataset_path: str, training_path: str, run: str, output: str, report: str
) -> dict[str, float]:
    """The pipeline's step. Reads the earlier steps' manifests, and writes its own to `output` and the page to `report`.

    Returns the candidate's metrics.
    """
    snapshot = Snapshot.read(snapshot_path)
    with Journal(snapshot.workdir, run).step("evaluate") as publish:
        require_step_gpus("evaluate")
        evaluation = evaluate(snapshot, Dataset.read(dataset_path), Training.read(training_path), run)
        storage.copy(snapshot.folder("evaluations", evaluation.fingerprint, REPORT), report)
        publish(evaluation, output)
    return evaluation.verdict.metrics


def stored_candidate(snapshot: Snapshot, dataset: Dataset, training: Training) -> Candidate:
    """The trained model as it is stored in the work folder. It is exported first, unless it is there and whole."""
    set_up_inference()
    tags = snapshot.config.tags.cache_key()
    model = fingerprint("model", MODEL_VERSION, training.fingerprint, snapshot.vocabulary, tags)
    stored = StoredModel(snapshot.folder("models", model))
    damage = stored.damage()
    if damage and stored.exists:
        warn(f"{stored.describe(damage)}, so it is exported again")
        storage.remove(stored.folder)
    candidate = store_model(stored, model, snapshot, dataset, training) if damage else Candidate(stored)
    if not storage.exists(stored.path(LABEL_DIGESTS)):
        record_labels(stored, snapshot.reader(dataset).videos("train"))
    return candidate


@one_blas_thread()
def evaluate(snapshot: Snapshot, dataset: Dataset, training: Training, run: str = "") -> Evaluation:
    """Stores the candidate, judges it, and writes the report. An evaluation that was already made is reused."""
    candidate = stored_candidate(snapshot, dataset, training)
    model = candidate.stored.card.fingerprint
    registry = Registry(snapshot.registry)
    objections = registry.objections(candidate.stored)
    champion = snapshot.champion_model()

    champion_key = (snapshot.champion, champion.card.fingerprint if champion else None)
    settings = (snapshot.key, snapshot.config.resolved_gate.cache_key(), registry.location, objections, dataset.gone)
    name = fingerprint("evaluation", VERSION, model, dataset.fingerprint, champion_key, settings)
    folder = snapshot.folder("evaluations", name)

    def compare() -> Evaluation:
        verdict, reviews = decide(snapshot, dataset, candidate, can_be_pushed=not objections)
        verdict = verdict.overruled(objections).with_findings(findings_of(reviews, dataset))
        history = registry.versions()[: snapshot.champion or 0]

        tables: dict[str, pa.Table] = {}
        for review in reviews:
            tables |= {f"{snapshot.key}/{title}.csv": table for title, table in review.tables.items()}
        for path, table in tables.items():
            save_table(storage.join(folder, path), table)

        about = About(run, datetime.now(UTC), snapshot.config, model, list(tables))
        page = render_page(verdict, reviews, training, dataset, history, about)
        page = portable_page(page, storage.parent(snapshot.workdir))
        storage.write_bytes(storage.join(folder, REPORT), page.encode())
        return Evaluation(
            fingerprint=name,
            model=model,
            verdict=verdict,
            videos=dataset.videos,
            shares=dataset.shares,
            dataset=dataset.fingerprint,
            resolution=Resolution.of(snapshot.config, dataset.layout, dataset.videos, dataset.frames, dataset.timed),
        )

    keep_if_whole(folder)
    evaluation = Evaluation.once(folder, compare)
    say(f"Evaluate: {'passed' if evaluation.verdict.passed else 'failed'} the gate")
    return evaluation
