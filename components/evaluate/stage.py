"""From trained weights to a stored candidate, a verdict and a report."""

import math
from dataclasses import replace

import numpy as np

from components.evaluate.export import store_model
from components.evaluate.gate import Soundness, judge
from components.evaluate.report import render
from components.evaluate.scorecard import Scorecard, scorecard
from components.evaluate.scoring import Contestant, export_difference
from components.evaluate.segments import with_segments, within_cap
from components.evaluate.slices import class_slices
from components.evaluate.timelines import timelines
from filmgate import storage
from filmgate.console import counted, say
from filmgate.exams import LabelExam, LabelResults, SegmentExam, SegmentResults
from filmgate.manifests import REPORT, Dataset, Evaluation, Snapshot, Training
from filmgate.registry import Registry
from filmgate.store.index import Videos
from filmgate.store.ratings import Ratings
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
    parts, index = snapshot.parts(dataset.parts, dataset.layout), snapshot.folder("datasets", dataset.fingerprint)
    store, test = Store(parts), Videos.read(index, "test")
    unseen = test[~np.isin(test.hash, np.concatenate([model.seen() for model in models]))]
    videos = unseen.sample(snapshot.config.gate.max_videos)
    left_out = f", leaving out {len(test) - len(unseen):,} that a model has seen" if len(unseen) < len(test) else ""
    say(f"Evaluate: scoring {counted(len(models), 'model')} on {counted(len(videos), 'test video')}{left_out}")

    contestants = [Contestant(model, dataset.layout) for model in models]
    ratings = Ratings.read(index)
    segment_exam = SegmentExam(store, ratings.rated(videos), ratings)
    labels = LabelExam(store, videos, len(snapshot.vocabulary)).mark(contestants)
    segments = [
        within_cap(*pair, segment_exam) for pair in zip(segment_exam.mark(contestants), contestants, strict=True)
    ]
    slices = class_slices(dataset.class_counts, snapshot.vocabulary)
    cards = [
        with_segments(scorecard(by_label.ranking, videos.hash, slices), by_segment)
        for by_label, by_segment in zip(labels, segments, strict=True)
    ]
    finite = math.isfinite(labels[0].loss + segments[0].loss)
    verdict = judge(
        snapshot.config.gate,
        candidate=cards[0],
        champion=cards[1] if len(cards) > 1 else None,
        baseline=None if champion else _baseline(labels[0], segments[0], videos, dataset),
        soundness=Soundness(finite, export_difference(contestants[0], store, test)),
        incomparable=incomparable,
    )
    page = render(
        verdict,
        labels[0].ranking,
        labels[1].ranking if len(labels) > 1 else None,
        snapshot.vocabulary,
        training,
        dataset,
        history=Registry(snapshot.registry).versions()[: snapshot.champion or 0],
        timelines=timelines(segment_exam, contestants[0], parts, snapshot.vocabulary),
    )
    storage.write_bytes(snapshot.folder("evaluations", name, REPORT), page.encode())
    return Evaluation(fingerprint=name, model=candidate.card.fingerprint, verdict=verdict, videos=dataset.videos)


def _baseline(labels: LabelResults, segments: SegmentResults, videos: Videos, dataset: Dataset) -> Scorecard:
    """The model that predicts each class's training frequency, on the same videos and segments."""
    rated = replace(segments.rated, score=np.array(dataset.class_counts, np.float32)[segments.rated.label])
    card = scorecard(labels.ranking.with_constant(dataset.class_counts), videos.hash)
    return with_segments(card, replace(segments, rated=rated))


def _why_incomparable(candidate: ModelCard, champion: ModelCard) -> str | None:
    if candidate.layout.columns_of(champion.layout) is None:
        return f"the champion reads {champion.layout}, but the data is {candidate.layout}"
    return candidate.vocabulary.difference(champion.vocabulary)
