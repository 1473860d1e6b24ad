"""From trained weights to a stored candidate, a verdict and a report."""

from datetime import UTC, datetime

from filmgate import storage
from filmgate.base.console import say, warn
from filmgate.base.fingerprints import fingerprint
from filmgate.components.evaluate.comparison import ModelComparison
from filmgate.components.evaluate.export import store_model
from filmgate.components.evaluate.report import About, render_page
from filmgate.data.table_writer import save_table
from filmgate.hardware.tensorflow_setup import require_step_gpus, set_up_inference
from filmgate.registry import Registry, StoredModel
from filmgate.registry.documents import Resolution
from filmgate.registry.moved import portable_page
from filmgate.runs.journal import Journal
from filmgate.runs.manifests import REPORT, Dataset, Evaluation, Snapshot, Training
from filmgate.storage.integrity import keep_if_whole

MODEL_VERSION = 2
VERSION = 3


def step(
    snapshot_path: str, dataset_path: str, training_path: str, run: str, output: str, report: str
) -> dict[str, float]:
    snapshot = Snapshot.read(snapshot_path)
    with Journal(snapshot.workdir, run).step("evaluate") as publish:
        require_step_gpus("evaluate")
        evaluation = evaluate(snapshot, Dataset.read(dataset_path), Training.read(training_path), run)
        storage.copy(snapshot.folder("evaluations", evaluation.fingerprint, REPORT), report)
        publish(evaluation, output)
    return evaluation.verdict.metrics


def stored_candidate(snapshot: Snapshot, dataset: Dataset, training: Training) -> StoredModel:
    set_up_inference()
    model = fingerprint(
        "model", MODEL_VERSION, training.fingerprint, snapshot.vocabulary, snapshot.config.tags.cache_key()
    )
    candidate = StoredModel(snapshot.folder("models", model))
    if damage := candidate.damage():
        if candidate.exists:
            warn(f"{candidate.describe(damage)}, so it is exported again")
            storage.remove(candidate.folder)
        store_model(candidate, model, snapshot, dataset, training)
    return candidate


def evaluate(snapshot: Snapshot, dataset: Dataset, training: Training, run: str = "") -> Evaluation:
    candidate = stored_candidate(snapshot, dataset, training)
    model = candidate.card.fingerprint
    registry, champion = Registry(snapshot.registry), snapshot.champion_model()
    objections, rival = registry.objections(candidate), (snapshot.champion, champion and champion.card.fingerprint)
    settings = snapshot.key, snapshot.config.resolved_gate.cache_key(), registry.location, objections, dataset.gone
    name = fingerprint("evaluation", VERSION, model, dataset.fingerprint, rival, settings)
    folder = snapshot.folder("evaluations", name)

    def compare() -> Evaluation:
        if champion:
            champion.require_whole()
        comparison = ModelComparison(snapshot, dataset, candidate)
        verdict, history = comparison.verdict().overruled(objections), registry.versions()[: snapshot.champion or 0]
        reviews = comparison.reviews()
        tables = {f"{snapshot.key}/{title}.csv": table for each in reviews for title, table in each.tables.items()}
        for path, table in tables.items():
            save_table(storage.join(folder, path), table)
        about = About(run, datetime.now(UTC), snapshot.config, model, list(tables))
        page = render_page(verdict, [each.section for each in reviews], training, dataset, history, about)
        page = portable_page(page, storage.parent(snapshot.workdir))
        storage.write_bytes(storage.join(folder, REPORT), page.encode())
        return Evaluation(
            fingerprint=name,
            model=model,
            verdict=verdict,
            videos=dataset.videos,
            shares=dataset.shares,
            resolution=Resolution.of(snapshot.config, dataset.layout, dataset.videos, dataset.frames),
        )

    keep_if_whole(folder)
    evaluation = Evaluation.once(folder, compare)
    say(f"Evaluate: {'passed' if evaluation.verdict.passed else 'failed'} the gate")
    return evaluation
