"""Decides whether a candidate replaces the champion. docs/gate.md gives the method and its limits."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from filmgate.components.evaluate.gate import checks
from filmgate.config import GateConfig
from filmgate.data.video import BUCKETS
from filmgate.metrics.estimate import Estimate
from filmgate.metrics.resampling import RISK, Metric, Resampler, Scores, direction, effective_groups
from filmgate.registry import Check, Comparison, Verdict


@dataclass(frozen=True)
class Soundness:
    """What scoring the export showed about the export itself."""

    finite: bool
    """Whether every score was finite."""
    difference: float
    """The largest difference between any of its signatures and the Keras model."""
    dummy_feed: bool = False
    """Whether it was trained on one batch alone, for timing."""


@dataclass(frozen=True)
class Growth:
    """What the gate also needs of a candidate that adds classes or outputs to the champion's."""

    shared: Scores
    """Its scores on the champion's classes and outputs alone."""
    additions: Sequence[Check]
    """For each output that is new or has new classes, whether those work."""
    with_units: Container[str] = ()
    """The metrics that have a unit, so that a tolerance on them is a share of the champion's value."""


def judge(
    config: GateConfig,
    candidate: Scores,
    champion: Scores | None,
    baseline: Scores | None,
    soundness: Soundness,
    incomparable: str | None = None,
    *,
    growth: Growth | None = None,
    groups: np.ndarray | None = None,
    retagged: bool = False,
    promote: str = "`filmgate registry promote`",
) -> Verdict:
    """Runs every check that applies. All scores must be of the same videos and slices.

    `incomparable` says why the candidate cannot stand in for the champion, which may then have no scores.
    `baseline`, the model that predicts each class's training frequency, is needed only where there is no champion.
    `groups` has each test video's group, if they have groups. `retagged` says that the candidate has the champion's
    weights, with other thresholds. `promote` is the command that overrules the gate, for the checks' advice.
    """
    has_champion = bool(champion or incomparable)
    overall = candidate.finite()
    compared = growth.shared.finite() if growth else overall  # the candidate's scores on the champion's terms
    if champion and _coverage(champion) != _coverage(compared):
        raise ValueError("the candidate and the champion were not scored on the same videos and slices")
    if champion and len(champion.finite().metrics) < len(champion.metrics):
        incomparable = "the champion's own scores on these videos are not finite"
        champion = None
        compared = overall

    independent_groups = BUCKETS if groups is None else effective_groups(groups)
    resampler = Resampler(config.replicates, config.seed, independent_groups)
    rows = _compare_metrics(config, resampler, compared, champion)
    slices = _compare_slices(config, resampler, compared, champion)

    metric = config.metric
    if growth and metric in overall.metrics and metric not in compared.metrics:
        # The metric is of a new output, which the champion lacks, so the champion's own main metric decides.
        metric = next(iter(compared.metrics), metric)
    videos = min([compared.size(metric), *map(overall.size, config.min)])

    outcomes = _check_soundness(soundness)
    if has_champion:
        outcomes.append(checks.stands_in(incomparable, promote))
    group_count = None if groups is None else len(np.unique(groups))
    needs_interval = champion is not None and not retagged
    outcomes.append(checks.enough_videos(config, videos, needs_interval, group_count, promote))

    if videos:
        floor_rows = _compare_metrics(config, resampler, overall, None) if growth and config.min else rows
        outcomes += [checks.floor(floor_rows[name], overall.metrics[name], floor) for name, floor in config.min.items()]
        if champion and retagged:
            outcomes.append(checks.same_weights())
        elif champion:
            outcomes += _check_gain(config, rows[metric], champion.metrics[metric], growth, promote)
            outcomes += [checks.slice_unharmed(config, row) for row in slices]
        elif not has_champion:
            if baseline is None:
                raise ValueError("with no champion, the candidate must be judged against a baseline")
            outcomes.append(checks.beats_baseline(metric, compared.metrics[metric], baseline.metrics[metric]))

    return Verdict(
        passed=not any(check.rejects for check in outcomes),
        reason=_deciding(outcomes).detail,
        metric=metric,
        videos=candidate.videos,
        has_champion=has_champion,
        checks=outcomes,
        comparisons=list(rows.values()),
        slices=slices,
        overall={name: overall.metrics[name].value for name in overall.metrics} if growth else {},
        confidence=1 - RISK / config.nights,
    )


def _check_soundness(soundness: Soundness) -> list[Check]:
    difference = soundness.difference if math.isfinite(soundness.difference) else None
    outcomes = [checks.finite_scores(soundness.finite), checks.faithful_export(difference)]
    if soundness.dummy_feed:
        outcomes.append(checks.dummy_training())
    return outcomes


def _check_gain(
    config: GateConfig, row: Comparison, champion: Metric, growth: Growth | None, promote: str
) -> list[Check]:
    """The candidate must be better on the deciding metric's `row`; or only not worse, if an addition works."""
    if growth is None:
        return [checks.better(config, row, promote)]
    if not any(check.outcome == "passed" for check in growth.additions):
        return [*growth.additions, checks.better(config, row, promote)]
    scale = abs(champion.value) if row.name in growth.with_units else 1
    return [*growth.additions, checks.not_worse(config, row, scale, promote)]


def _deciding(outcomes: Sequence[Check]) -> Check:
    """The first check that rejects, or else the one that shows the candidate's merit."""
    for check in outcomes:
        if check.rejects:
            return check
    return next(check for check in outcomes if check.rule in ("better", "baseline"))


def _coverage(scores: Scores) -> tuple[int, list[tuple[str, int]]]:
    """How many videos were scored, in all and in each slice."""
    return scores.videos, [(class_slice.name, class_slice.videos) for class_slice in scores.slices]


def _compare_metrics(
    config: GateConfig, resampler: Resampler, candidate: Scores, champion: Scores | None
) -> dict[str, Comparison]:
    """The verdict's row for each of the candidate's metrics, by name."""
    if not candidate.videos:
        return {}
    risk = RISK / config.nights
    rows = {}
    for name, metric in candidate.metrics.items():
        videos = candidate.size(name)
        champion_metric = champion.metrics[name] if champion else None
        usable = resampler if videos >= config.min_videos else None
        rows[name] = _compare(name, videos, metric, champion_metric, usable, risk)
    return rows


def _compare_slices(
    config: GateConfig, resampler: Resampler, candidate: Scores, champion: Scores | None
) -> list[Comparison]:
    """The verdict's row for each slice."""
    # Bonferroni's correction: the slices that are large enough to test share one risk between them.
    tested = sum(class_slice.videos >= config.min_slice_videos for class_slice in candidate.slices)
    risk = RISK / max(1, tested)
    rows = []
    for place, class_slice in enumerate(candidate.slices):
        champion_metric = champion.slices[place].metric if champion else None
        usable = resampler if class_slice.videos >= config.min_slice_videos else None
        rows.append(_compare(class_slice.name, class_slice.videos, class_slice.metric, champion_metric, usable, risk))
    return rows


def _compare(
    name: str, videos: int, candidate: Metric, champion: Metric | None, resampler: Resampler | None, risk: float
) -> Comparison:
    """One row of the verdict. Without a resampler, it has no intervals."""
    if champion is None:
        alone = resampler.estimate(candidate, videos) if resampler else Estimate(value=candidate.value)
        return Comparison(name=name, videos=videos, candidate=alone)
    if resampler:
        of_candidate, of_champion, gain = resampler.compare(candidate, champion, videos, risk)
    else:
        of_candidate = Estimate(value=candidate.value)
        of_champion = Estimate(value=champion.value)
        gain = Estimate(value=direction(candidate) * (candidate.value - champion.value))
    return Comparison(name=name, videos=videos, candidate=of_candidate, champion=of_champion, gain=gain)
