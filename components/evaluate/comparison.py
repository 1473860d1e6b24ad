"""Scores the candidate and the champion on the test videos that neither has seen, and asks the gate."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from filmgate.base.console import counted, say
from filmgate.components.evaluate.export.soundness import export_difference
from filmgate.components.evaluate.gate import Growth, Soundness, checks, compatibility, judge
from filmgate.components.evaluate.other_encoder import ThroughEncoder
from filmgate.components.evaluate.report.thumbnails import thumbnails_of
from filmgate.data.fields import Fields
from filmgate.data.store import Videos
from filmgate.data.store.reader import DatasetReader
from filmgate.features.cache import FeatureFolder
from filmgate.inference.export import LoadedExport
from filmgate.metrics.resampling import Scores
from filmgate.registry.stored_model import ModelCard, StoredModel
from filmgate.registry.verdict import Verdict
from filmgate.registry.versions import Registry
from filmgate.runs.manifests import Dataset, Snapshot
from filmgate.tasks import classes_of, tasks_of
from filmgate.tasks.judging import Evaluator, Results, Review, Scorer, evaluators_for

SHOWN_CLASSES = 3

Evaluated = list[tuple[Sequence[Evaluator], list[Results]]]
"""For each task, its evaluators and their results: the candidate's, and then the champion's if it was scored."""


class ModelComparison:
    """One candidate on the test split, beside the champion if the two can be scored on the same terms."""

    def __init__(self, snapshot: Snapshot, dataset: Dataset, candidate: StoredModel) -> None:
        self._snapshot, self._card, self._data = snapshot, candidate.card, snapshot.reader(dataset)
        self._candidate = candidate
        self._dataset = dataset
        self._champion = champion = snapshot.champion_model()
        self._incomparable = compatibility.difference(self._card, champion.card) if champion else None
        models = [candidate, champion] if champion and not self._incomparable else [candidate]
        self._videos = self._unseen(models).sample(snapshot.config.gate.max_videos)
        theirs, self._other = models[-1].card, None
        if theirs.extraction and theirs.layout != dataset.layout:
            folder = FeatureFolder.within(snapshot.workdir, theirs.extraction)
            self._other = ThroughEncoder(self._data, self._videos, folder)
        self._scorers = [LoadedExport(model, None if self._other else dataset.layout) for model in models]
        self._added = compatibility.additions(self._card, models[-1].card)
        scorers = self._scorers[:1] if self._added else self._scorers
        self._evaluated = self._evaluate(self._card.fields.outputs, scorers)

    def verdict(self) -> Verdict:
        snapshot, card, champion = self._snapshot, self._card, self._champion
        config, incomparable = snapshot.config.resolved_gate, self._incomparable
        if champion and champion.card.fingerprint == card.fingerprint:
            # Being not worse than itself is no reason to push the champion again.
            config = config.model_copy(update={"min_gain": max(0, config.min_gain)})
        ours, theirs, growth = self._scores(self._evaluated), None, None
        if champion and not incomparable:
            incomparable = compatibility.obstacle(card, champion.card)
            theirs, growth = (
                self._with_growth(champion.card) if self._added else (self._scores(self._evaluated, 1), None)
            )
        finite = all(math.isfinite(x) for _, results in self._evaluated for x in results[0].metrics().values())
        difference = export_difference(self._scorers[0], self._data.frames, self._data.videos("test"))
        verdict = judge(
            config,
            ours,
            theirs,
            None if champion else self._baseline(self._evaluated),
            Soundness(finite, difference, snapshot.config.train.dummy_feed),
            incomparable,
            growth=growth,
            groups=self._videos.groups,
            retagged=champion is not None and _only_tags_differ(card, champion),
            promote=Registry(snapshot.registry).promote_command(card.fingerprint),
        )
        return verdict.noting(self._dataset.left_out, self._dataset.gone)

    def reviews(self) -> list[Review]:
        """Each task's sections of the report, and its tables."""
        thumbnails, scorer, found = thumbnails_of(self._snapshot, self._data), self._scorers[0], []
        for (evaluator, *_), results in self._evaluated:
            review = evaluator.review(results, scorer, self._candidate, thumbnails)
            found.append(replace(review, section=evaluator.report(results, scorer, self._card) + review.section))
        return found

    def _unseen(self, models: Sequence[StoredModel]) -> Videos:
        """A video also counts as seen when another of its group was, even by a model that knew of no groups."""
        test, seen = self._data.videos("test"), np.concatenate([model.seen() for model in models])
        unseen = test[~np.isin(test.group, np.concatenate([seen, test.group[np.isin(test.hash, seen)]]))]
        count = min(len(unseen), self._snapshot.config.gate.max_videos)
        left_out = f", leaving out {len(test) - len(unseen):,} that a model has seen" if len(unseen) < len(test) else ""
        say(f"Evaluate: scoring {counted(len(models), 'model')} on {counted(count, 'test video')}{left_out}")
        return unseen

    def _with_growth(self, champion: ModelCard) -> tuple[Scores, Growth]:
        """The champion's scores; and the candidate's on the same classes, with a check of each addition."""
        kept = {name: range(ids.start) for name, ids in self._added.items() if ids}
        shared, found = self._evaluate(champion.fields.outputs, self._scorers, kept), []
        for name, ids in self._added.items():
            trained = compatibility.is_trained(self._card, name, ids)
            evaluated = self._evaluate([name], self._scorers[:1], {name: ids} if ids else {}) if trained else []
            metric = tasks_of(self._only([name]))[0].metrics()[0]
            ours, usual = (
                each.finite().metrics.get(metric) for each in (self._scores(evaluated), self._baseline(evaluated))
            )
            found.append(checks.addition_works(self._describe(name, ids), metric, ours, usual))
        outputs = self._card.fields.outputs.items()
        relative = [f"{name}/{x}" for name, each in outputs if not each.metrics_are_fractions for x in each.metrics[1:]]
        return self._scores(shared, 1), Growth(self._scores(shared), found, relative)

    def _describe(self, name: str, ids: range | None) -> str:
        if ids is None:
            return f"the new output {name}"
        names = classes_of(self._card)[name][ids.start :]
        more = f" and {len(names) - SHOWN_CLASSES:,} more" if len(names) > SHOWN_CLASSES else ""
        return f"the new {'class' if len(names) == 1 else 'classes'} {', '.join(names[:SHOWN_CLASSES])}{more}"

    def _only(self, outputs: Iterable[str]) -> Fields:
        fields = self._card.fields
        return fields.model_copy(update={"outputs": {name: fields.outputs[name] for name in outputs}})

    def _evaluate(
        self, outputs: Iterable[str], scorers: Sequence[Scorer], classes: Mapping[str, range] = {}
    ) -> Evaluated:
        def evaluators(data: DatasetReader, videos: Videos) -> list[Evaluator]:
            return [replace(each, classes=classes) for each in evaluators_for(self._only(outputs), data, videos)]

        ours = evaluators(self._data, self._videos)
        if not (self._other and scorers[1:]):
            return [([each] * len(scorers), each.evaluate(scorers)) for each in ours]
        pairs = zip(ours, evaluators(self._other, self._other.test), strict=True)
        return [
            (pair, [each.evaluate([scorer])[0] for each, scorer in zip(pair, scorers, strict=True)]) for pair in pairs
        ]

    def _scores(self, evaluated: Evaluated, model: int = 0) -> Scores:
        return Scores.together(
            [each[model].scores(found[model], self._scorers[model], self._card) for each, found in evaluated]
        )

    def _baseline(self, evaluated: Evaluated) -> Scores:
        return Scores.together([each[0].baseline(results[0], self._card) for each, results in evaluated])


def _only_tags_differ(card: ModelCard, champion: StoredModel) -> bool:
    return card.tags != champion.card.tags and bool(champion.identity().intersection(card.identity))
