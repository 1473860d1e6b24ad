"""From trained weights to a stored candidate, a verdict and a report."""

import numpy as np

from components.evaluate.export import store_model
from components.evaluate.gate import Soundness, judge
from components.evaluate.report import render
from components.evaluate.scorecard import scorecard
from components.evaluate.scoring import Contestant, export_difference, score
from components.evaluate.slices import class_slices
from filmgate import storage
from filmgate.console import counted, say
from filmgate.errors import Refusal
from filmgate.manifests import REPORT, Dataset, Evaluation, Snapshot, Training
from filmgate.registry import Registry
from filmgate.store.index import Videos
from filmgate.store.reader import Store
from filmgate.stored_model import ModelCard, StoredModel
from filmgate.versioned import fingerprint

MODEL_VERSION = 1
VERSION = 1


def evaluate(snapshot: Snapshot, dataset: Dataset, training: Training) -> Evaluation:
    classes = snapshot.vocabulary.model_dump(exclude_defaults=True)
    model = fingerprint("model", MODEL_VERSION, training.fingerprint, classes)
    candidate = StoredModel(snapshot.folder("models", model))
    if not candidate.is_whole:
        trained = snapshot.folder("training", training.fingerprint, training.weights)
        if not storage.exists(trained):
            raise Refusal(f"No checkpoint to evaluate: expected {trained}. Remove its folder to train again.")
        store_model(candidate, model, snapshot, dataset, training)

    registry = Registry(snapshot.registry)
    pinned = registry.version(snapshot.champion).model if snapshot.champion else None
    champion = registry.model(pinned) if pinned else None
    name = fingerprint("evaluation", VERSION, model, snapshot.champion, pinned, snapshot.config.gate.essence())
    evaluation = Evaluation.once(
        snapshot.folder("evaluations", name),
        lambda: _judge(name, snapshot, dataset, training, candidate, champion),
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
    store = Store(snapshot.parts(dataset.parts, dataset.layout))
    test = Videos.read(snapshot.folder("datasets", dataset.fingerprint), "test")
    unseen = test[~np.isin(test.hash, np.concatenate([model.seen() for model in models]))]
    videos = unseen.sample(snapshot.config.gate.max_videos)
    left_out = f", leaving out {len(test) - len(unseen):,} that a model has seen" if len(unseen) < len(test) else ""
    say(f"Evaluate: scoring {counted(len(models), 'model')} on {counted(len(videos), 'test video')}{left_out}")

    contestants = [Contestant(model, dataset.layout) for model in models]
    ours, *others = score(contestants, store, videos)
    theirs = others[0].ranking if others else None
    slices = class_slices(dataset.class_counts, snapshot.vocabulary)
    verdict = judge(
        snapshot.config.gate,
        candidate=scorecard(ours.ranking, videos.hash, slices),
        champion=None if theirs is None else scorecard(theirs, videos.hash, slices),
        baseline=None if champion else scorecard(ours.ranking.with_constant(dataset.class_counts), videos.hash),
        soundness=Soundness(ours.finite, export_difference(contestants[0], store, test)),
        incomparable=incomparable,
    )
    page = render(verdict, ours.ranking, theirs, snapshot.vocabulary, training, dataset, snapshot.champion)
    storage.write_bytes(snapshot.folder("evaluations", name, REPORT), page.encode())
    return Evaluation(fingerprint=name, model=candidate.card.fingerprint, verdict=verdict, videos=dataset.videos)


def _why_incomparable(candidate: ModelCard, champion: ModelCard) -> str | None:
    if candidate.layout.columns_of(champion.layout) is None:
        return f"the champion reads {champion.layout}, but the data is {candidate.layout}"
    return candidate.vocabulary.difference(champion.vocabulary)
