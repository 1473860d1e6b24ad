"""Scores the candidate and the champion on the test videos that neither has seen, and asks the gate."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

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
from filmgate.registry.verdict import Check, Verdict
from filmgate.registry.versions import Registry
from filmgate.runs.manifests import Dataset, Snapshot
from filmgate.tasks import classes_of, tasks_of
from filmgate.tasks.judging import Evaluator, Results, Review, Scorer, evaluators_for

SHOWN_CLASSES = 3
"""The most new classes that a check's sentence names."""

_CANDIDATE = 0
_CHAMPION = 1


class _TaskResults(NamedTuple):
    """One task's evaluators and their results: the candidate's, and then the champion's if it was scored.

    The two evaluators differ only where the champion has other encoders, and so reads other features.
    """

    evaluators: Sequence[Evaluator]
    results: Sequence[Results]


class ModelComparison:
    """One candidate on the test split, beside the champion if the two can be scored on the same terms."""

    def __init__(self, snapshot: Snapshot, dataset: Dataset, candidate: StoredModel) -> None:
        """Runs the models on the test videos, for `verdict` and `reviews` to share."""
        self._snapshot = snapshot
        self._dataset = dataset
        self._data = snapshot.reader(dataset)
        self._candidate = candidate
        self._card = candidate.card
        self._champion = snapshot.champion_model()

        models = [candidate]
        self._incomparable = None
        self._added: dict[str, range | None] = {}
        if self._champion:
            self._incomparable = compatibility.difference(self._card, self._champion.card)
            if not self._incomparable:
                models.append(self._champion)
                self._added = compatibility.additions(self._card, self._champion.card)

        self._videos = self._unseen(models).sample(snapshot.config.gate.max_videos)
        self._champion_data = self._through_other_encoders(models[-1].card)
        layout = None if self._champion_data else dataset.layout
        self._scorers = [LoadedExport(model, layout) for model in models]
        # A champion that lacks some classes or outputs is scored later, on those that it has.
        scorers = self._scorers[:1] if self._added else self._scorers
        self._evaluated = self._evaluate(self._card.fields.outputs, scorers)

    def verdict(self) -> Verdict:
        """The gate's decision on the candidate."""
        champion = self._champion
        config = self._snapshot.config.resolved_gate
        if champion and champion.card.fingerprint == self._card.fingerprint:
            # Being not worse than itself is no reason to push the champion again.
            config = config.model_copy(update={"min_gain": max(0, config.min_gain)})

        incomparable = self._incomparable
        compared = self._evaluated
        champion_scores = None
        growth = None
        if champion and not incomparable:
            incomparable = compatibility.obstacle(self._card, champion.card)
            if self._added:
                compared = self._evaluate_shared(champion.card)
                growth = self._growth(compared)
            champion_scores = self._scores(compared, _CHAMPION)

        verdict = judge(
            config,
            candidate=self._scores(self._evaluated, _CANDIDATE),
            champion=champion_scores,
            baseline=None if champion else self._baseline(self._evaluated),
            soundness=self._soundness(),
            incomparable=incomparable,
            growth=growth,
            groups=self._scored_groups(compared),
            retagged=champion is not None and _only_tags_differ(self._card, champion),
            promote=Registry(self._snapshot.registry).promote_command(self._card.fingerprint),
        )
        return verdict.noting(self._dataset.left_out, self._dataset.gone)

    def reviews(self) -> list[Review]:
        """Each task's sections of the report, and its tables."""
        thumbnails = thumbnails_of(self._snapshot, self._data)
        scorer = self._scorers[_CANDIDATE]
        reviews = []
        for evaluators, results in self._evaluated:
            evaluator = evaluators[_CANDIDATE]
            review = evaluator.review(results, scorer, self._candidate, thumbnails)
            report = evaluator.report(results, scorer, self._card)
            reviews.append(replace(review, statistics=report + review.statistics))
        return reviews

    def _unseen(self, models: Sequence[StoredModel]) -> Videos:
        """The test videos that none of the models has seen.

        A video also counts as seen when another of its group was, even by a model that knew of no groups.
        """
        test = self._data.videos("test")
        seen = np.concatenate([model.seen() for model in models])  # hashes of videos and of groups
        groups_of_seen_videos = test.group[np.isin(test.hash, seen)]
        unseen = test[~np.isin(test.group, np.concatenate([seen, groups_of_seen_videos]))]

        count = min(len(unseen), self._snapshot.config.gate.max_videos)
        message = f"Evaluate: scoring {counted(len(models), 'model')} on {counted(count, 'test video')}"
        if len(unseen) < len(test):
            message += f", leaving out {len(test) - len(unseen):,} that a model has seen"
        say(message)
        return unseen

    def _through_other_encoders(self, card: ModelCard) -> ThroughEncoder | None:
        """The test videos as a model reads them, if its encoders are not the dataset's."""
        if not card.extraction or card.layout == self._dataset.layout:
            return None
        folder = FeatureFolder.within(self._snapshot.workdir, card.extraction)
        return ThroughEncoder(self._data, self._videos, folder)

    def _soundness(self) -> Soundness:
        figures: list[float] = []
        for task in self._evaluated:
            figures += task.results[_CANDIDATE].metrics().values()
        return Soundness(
            finite=all(math.isfinite(figure) for figure in figures),
            difference=export_difference(self._scorers[_CANDIDATE], self._data.frames, self._data.videos("test")),
            dummy_feed=self._snapshot.config.train.dummy_feed,
        )

    def _scored_groups(self, evaluated: Sequence[_TaskResults]) -> np.ndarray | None:
        """The group of each test video that some task scored, if there are groups. Unlabelled ones prove nothing."""
        if self._videos.groups is None:
            return None
        is_scored = np.zeros(len(self._videos), bool)
        for task in evaluated:
            is_scored |= np.isin(self._videos.hash, task.evaluators[_CANDIDATE].videos.hash)
        return self._videos.groups[is_scored]

    def _evaluate_shared(self, champion: ModelCard) -> list[_TaskResults]:
        """Both models' results on the champion's outputs and classes alone."""
        champion_classes = {name: range(new_ids.start) for name, new_ids in self._added.items() if new_ids}
        return self._evaluate(champion.fields.outputs, self._scorers, champion_classes)

    def _growth(self, shared: Sequence[_TaskResults]) -> Growth:
        additions = [self._check_addition(name, new_ids) for name, new_ids in self._added.items()]
        with_units = []
        for name, output in self._card.fields.outputs.items():
            if not output.metrics_are_fractions:
                with_units += [f"{name}/{metric}" for metric in output.metrics[1:]]
        return Growth(self._scores(shared, _CANDIDATE), additions, with_units)

    def _check_addition(self, name: str, new_ids: range | None) -> Check:
        """Whether the candidate beats the baseline on an output's new classes, or on the whole of a new output."""
        evaluated = []
        if compatibility.is_trained(self._card, name, new_ids):
            classes = {name: new_ids} if new_ids else {}
            evaluated = self._evaluate([name], self._scorers[:1], classes)
        metric = tasks_of(self._with_outputs([name]))[0].metrics()[0]
        candidate = self._scores(evaluated, _CANDIDATE).finite().metrics.get(metric)
        baseline = self._baseline(evaluated).finite().metrics.get(metric)
        return checks.addition_works(self._describe_addition(name, new_ids), metric, candidate, baseline)

    def _describe_addition(self, name: str, new_ids: range | None) -> str:
        if new_ids is None:
            return f"the new output {name}"
        names = classes_of(self._card)[name][new_ids.start :]
        noun = "class" if len(names) == 1 else "classes"
        text = f"the new {noun} {', '.join(names[:SHOWN_CLASSES])}"
        if len(names) > SHOWN_CLASSES:
            text += f" and {len(names) - SHOWN_CLASSES:,} more"
        return text

    def _with_outputs(self, outputs: Iterable[str]) -> Fields:
        """The candidate's fields, with only these of its outputs."""
        fields = self._card.fields
        return fields.model_copy(update={"outputs": {name: fields.outputs[name] for name in outputs}})

    def _evaluate(
        self, outputs: Iterable[str], scorers: Sequence[Scorer], classes: Mapping[str, range] = {}
    ) -> list[_TaskResults]:
        """Scores some outputs, on some of their classes. `scorers` are the candidate, and maybe the champion."""
        fields = self._with_outputs(outputs)

        def evaluators_on(data: DatasetReader, videos: Videos) -> list[Evaluator]:
            restricted = [evaluator.on_classes(classes) for evaluator in evaluators_for(fields, data, videos)]
            return [evaluator for evaluator in restricted if len(evaluator.videos)]

        evaluators = evaluators_on(self._data, self._videos)
        if self._champion_data is None or len(scorers) == 1:
            return [_TaskResults([evaluator] * len(scorers), evaluator.evaluate(scorers)) for evaluator in evaluators]

        champion_evaluators = evaluators_on(self._champion_data, self._champion_data.test)
        evaluated = []
        for of_candidate, of_champion in zip(evaluators, champion_evaluators, strict=True):
            results = of_candidate.evaluate([scorers[_CANDIDATE]]) + of_champion.evaluate([scorers[_CHAMPION]])
            evaluated.append(_TaskResults([of_candidate, of_champion], results))
        return evaluated

    def _scores(self, evaluated: Sequence[_TaskResults], model: int) -> Scores:
        scorer = self._scorers[model]
        by_task = [task.evaluators[model].scores(task.results[model], scorer, self._card) for task in evaluated]
        return Scores.together(by_task)

    def _baseline(self, evaluated: Sequence[_TaskResults]) -> Scores:
        by_task = [task.evaluators[_CANDIDATE].baseline(task.results[_CANDIDATE], self._card) for task in evaluated]
        return Scores.together(by_task)


def _only_tags_differ(card: ModelCard, champion: StoredModel) -> bool:
    """Whether the candidate has the champion's weights, with other `tags` settings."""
    return card.tags != champion.card.tags and bool(champion.identity().intersection(card.identity))
