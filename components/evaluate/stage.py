"""From trained weights to a stored candidate, a verdict and a report."""

import math

import numpy as np

from filmgate import storage
from filmgate.components.evaluate.export import store_model
from filmgate.components.evaluate.export.soundness import export_difference
from filmgate.components.evaluate.gate import Soundness, judge
from filmgate.components.evaluate.report import render_page
from filmgate.inference.export import LoadedExport
from filmgate.metrics.resampling import Scores
from filmgate.registry import ModelCard, Registry, StoredModel
from filmgate.runtime import counted, fingerprint, say
from filmgate.runtime.journal import Journal
from filmgate.runtime.manifests import REPORT, Dataset, Evaluation, Snapshot, Training
from filmgate.tasks import tasks_of
from filmgate.tasks.judging import evaluators_for

MODEL_VERSION = 1
VERSION = 1


def step(
    snapshot_path: str, dataset_path: str, training_path: str, run: str, output: str, report: str
) -> dict[str, float]:
    snapshot = Snapshot.read(snapshot_path)
    with Journal(snapshot.workdir, run).step("evaluate") as publish:
        evaluation = evaluate(snapshot, Dataset.read(dataset_path), Training.read(training_path))
        storage.copy(snapshot.folder("evaluations", evaluation.fingerprint, REPORT), report)
        publish(evaluation, output)
    return evaluation.verdict.metrics


def evaluate(snapshot: Snapshot, dataset: Dataset, training: Training) -> Evaluation:
    classes = snapshot.vocabulary.model_dump(exclude_defaults=True)
    model = fingerprint("model", MODEL_VERSION, training.fingerprint, classes)
    candidate = StoredModel(snapshot.folder("models", model))
    if not candidate.is_whole:
        store_model(candidate, model, snapshot, dataset, training)

    registry = Registry(snapshot.registry)
    pinned = registry.version(snapshot.champion).model if snapshot.champion else None
    champion = registry.model(pinned) if pinned else None
    name = fingerprint("evaluation", VERSION, model, snapshot.champion, pinned, snapshot.config.gate.cache_key())
    evaluation = Evaluation.once(
        snapshot.folder("evaluations", name), lambda: _judge(name, snapshot, dataset, training, candidate, champion)
    )
    say(f"Evaluate: {'passed' if evaluation.verdict.passed else 'failed'} the gate")
    return evaluation


def _judge(
    name: str,
    snapshot: Snapshot,
    dataset: Dataset,
    training: Training,
    candidate: StoredModel,
    champion: StoredModel | None,
) -> Evaluation:
    incomparable = _why_incomparable(candidate.card, champion.card) if champion else None
    models = [candidate, champion] if champion and not incomparable else [candidate]
    data = snapshot.reader(dataset)
    test = data.videos("test")
    unseen = test[~np.isin(test.hash, np.concatenate([model.seen() for model in models]))]
    videos = unseen.sample(snapshot.config.gate.max_videos)
    left_out = f", leaving out {len(test) - len(unseen):,} that a model has seen" if len(unseen) < len(test) else ""
    say(f"Evaluate: scoring {counted(len(models), 'model')} on {counted(len(videos), 'test video')}{left_out}")

    card, scorers = candidate.card, [LoadedExport(model, dataset.layout) for model in models]
    evaluated = [(each, each.evaluate(scorers)) for each in evaluators_for(card.fields, data, videos)]
    ours, *others = (
        Scores.together([each.scores(results[at], scorer, card) for each, results in evaluated])
        for at, scorer in enumerate(scorers)
    )
    baseline = None if champion else Scores.together([each.baseline(results[0], card) for each, results in evaluated])
    finite = all(math.isfinite(value) for _, results in evaluated for value in results[0].metrics().values())
    rules = snapshot.config.resolved_gate
    if champion and champion.card.fingerprint == candidate.card.fingerprint:
        # Being not worse than itself is no reason to push the champion again.
        rules = rules.model_copy(update={"min_gain": max(0, rules.min_gain)})
    soundness = Soundness(finite, export_difference(scorers[0], data.frames, test))
    verdict = judge(rules, ours, others[0] if others else None, baseline, soundness, incomparable)
    sections = [each.report(results, scorers[0], card) for each, results in evaluated]
    history = Registry(snapshot.registry).versions()[: snapshot.champion or 0]
    page = render_page(verdict, sections, training, dataset, history)
    storage.write_bytes(snapshot.folder("evaluations", name, REPORT), page.encode())
    return Evaluation(fingerprint=name, model=candidate.card.fingerprint, verdict=verdict, videos=dataset.videos)


def _why_incomparable(candidate: ModelCard, champion: ModelCard) -> str | None:
    if candidate.layout.columns_of(champion.layout) is None:
        return f"the champion reads {champion.layout}, but the data is {candidate.layout}"
    found = (task.difference(candidate.vocabulary, champion) for task in tasks_of(candidate.fields))
    return candidate.fields.difference(champion.fields) or next(filter(None, found), None)
