"""From trained weights to a stored candidate, a verdict and a report."""

import math
from collections.abc import Sequence

import numpy as np

from filmgate import storage
from filmgate.components.evaluate.export.soundness import ExportScorer, export_difference
from filmgate.components.evaluate.export.storing import store_model
from filmgate.components.evaluate.gate.judge import Soundness, judge
from filmgate.components.evaluate.marks import baseline_of, card_of
from filmgate.components.evaluate.report import render
from filmgate.components.evaluate.segments import within_cap
from filmgate.config.data import SPLITS
from filmgate.data.store.index import Videos
from filmgate.data.store.ratings import Ratings
from filmgate.data.store.reader import Store
from filmgate.metrics import Ranking
from filmgate.metrics.scores import Scores
from filmgate.registry.stored_model import ModelCard, StoredModel
from filmgate.registry.versions import Registry
from filmgate.runtime.console import counted, say
from filmgate.runtime.manifests import REPORT, Dataset, Evaluation, Snapshot, Training
from filmgate.runtime.versioned import fingerprint
from filmgate.tasks import (
    Evaluator,
    LabelResults,
    Results,
    SegmentEvaluator,
    ValueEvaluator,
    ValueResults,
    evaluators_for,
)
from filmgate.tasks.labels.slices import Slice, class_slices
from filmgate.tasks.segments.timelines import timelines

MODEL_VERSION = 1
VERSION = 1
STATISTICS_VIDEOS = 10_000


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
    parts, index = snapshot.parts(dataset.parts, dataset.layout), snapshot.folder("datasets", dataset.fingerprint)
    store, test = Store(parts), Videos.read(index, "test")
    unseen = test[~np.isin(test.hash, np.concatenate([model.seen() for model in models]))]
    videos = unseen.sample(snapshot.config.gate.max_videos)
    left_out = f", leaving out {len(test) - len(unseen):,} that a model has seen" if len(unseen) < len(test) else ""
    say(f"Evaluate: scoring {counted(len(models), 'model')} on {counted(len(videos), 'test video')}{left_out}")

    scorers = [ExportScorer(model, dataset.layout) for model in models]
    ratings, fields = Ratings.read(index), candidate.card.fields
    evaluators = evaluators_for(fields, videos, ratings, store)
    evaluated = [_mark(evaluator, scorers) for evaluator in evaluators]
    ours, *others = ([results[at] for results in evaluated] for at in range(len(models)))
    slices = class_slices(dataset.class_counts, snapshot.vocabulary)
    baseline = None if champion else [baseline_of(*pair, dataset) for pair in zip(ours, evaluators, strict=True)]
    finite = all(math.isfinite(value) for results in ours for value in results.metrics().values())
    rules = snapshot.config.rules
    if champion and champion.card.fingerprint == candidate.card.fingerprint:
        # Being not worse than itself is no reason to push the champion again.
        rules = rules.model_copy(update={"min_gain": max(0, rules.min_gain)})
    verdict = judge(
        rules,
        candidate=_card(ours, slices),
        champion=_card(others[0], slices) if others else None,
        baseline=None if baseline is None else _card(baseline),
        soundness=Soundness(finite, export_difference(scorers[0], store, test)),
        incomparable=incomparable,
    )
    rated = next((evaluator for evaluator in evaluators if isinstance(evaluator, SegmentEvaluator)), None)
    page = render(
        verdict,
        _ranking(ours),
        _ranking(others[0]) if others else None,
        snapshot.vocabulary,
        training,
        dataset,
        history=Registry(snapshot.registry).versions()[: snapshot.champion or 0],
        timelines=timelines(rated, scorers[0], parts, snapshot.vocabulary) if rated else [],
        statistics=_statistics(scorers[0], store, index, ours),
    )
    storage.write_bytes(snapshot.folder("evaluations", name, REPORT), page.encode())
    return Evaluation(fingerprint=name, model=candidate.card.fingerprint, verdict=verdict, videos=dataset.videos)


def _mark(evaluator: Evaluator, scorers: Sequence[ExportScorer]) -> Sequence[Results]:
    results = evaluator.evaluate(scorers)
    if isinstance(evaluator, SegmentEvaluator):
        return [within_cap(*pair, evaluator) for pair in zip(results, scorers, strict=True)]
    return results


def _card(results: Sequence[Results], slices: Sequence[Slice] = ()) -> Scores:
    return Scores.together([card_of(each, slices) for each in results])


def _ranking(results: Sequence[Results]) -> Ranking | None:
    return next((each.ranking for each in results if isinstance(each, LabelResults)), None)


def _statistics(
    candidate: ExportScorer, store: Store, index: str, test: Sequence[Results]
) -> dict[str, dict[str, float]]:
    """The metrics of the outputs with one value a video, on each split."""
    if not candidate.fields.values:
        return {}
    samples = {split: Videos.read(index, split).sample(STATISTICS_VIDEOS) for split in SPLITS[:2]}
    seen = {
        split: ValueEvaluator(store, videos, candidate.fields).evaluate([candidate])[0]
        for split, videos in samples.items()
    }
    held_out = [("test", each) for each in test if isinstance(each, ValueResults)]
    return {split: each.metrics() for split, each in [*seen.items(), *held_out]}


def _why_incomparable(candidate: ModelCard, champion: ModelCard) -> str | None:
    if candidate.layout.columns_of(champion.layout) is None:
        return f"the champion reads {champion.layout}, but the data is {candidate.layout}"
    return candidate.fields.difference(champion.fields) or candidate.vocabulary.difference(champion.vocabulary)
