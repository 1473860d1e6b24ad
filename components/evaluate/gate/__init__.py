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


@dataclass(frozen=True)
class Growth:
    """What a candidate that adds classes or outputs has besides its scores on them all."""

    shared: Scores
    """Its scores on the champion's classes and outputs alone."""
    additions: Sequence[Check]
    relative: Container[str] = ()
    """The metrics that have a unit, so that a tolerance on them is a share."""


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
    """Run every check that applies. All scores must be of the same videos and slices.

    `incomparable` says why the candidate cannot stand in for the champion, which may then have no scores.
    `baseline`, the model that predicts each class's training frequency, is needed only where there is no champion.
    `groups` has each test video's group, if they have groups. `retagged` says that the candidate has the champion's
    weights, with other thresholds.
    """
    has_champion, overall = bool(champion or incomparable), candidate.finite()
    ours = growth.shared.finite() if growth else overall
    if champion and _coverage(champion) != _coverage(ours):
        raise ValueError("the candidate and the champion were not scored on the same videos and slices")
    if champion and len(champion.finite().metrics) < len(champion.metrics):
        champion, ours, incomparable = None, overall, "the champion's own scores on these videos are not finite"
    resampler = Resampler(config.replicates, config.seed, BUCKETS if groups is None else effective_groups(groups))
    rows = _compare_metrics(config, resampler, ours, champion)
    slices = _compare_slices(config, resampler, ours, champion)
    # The champion lacks a new output, so its own main metric then decides.
    is_new = growth and config.metric in overall.metrics and config.metric not in ours.metrics
    metric = next(iter(ours.metrics), config.metric) if is_new else config.metric

    videos = min([ours.size(metric), *map(overall.size, config.min)])
    count = None if groups is None else len(np.unique(groups))
    found = [
        checks.finite_scores(soundness.finite),
        checks.faithful_export(soundness.difference if math.isfinite(soundness.difference) else None),
        *([checks.dummy_training()] if soundness.dummy_feed else []),
        *([checks.stands_in(incomparable, promote)] if has_champion else []),
        checks.enough_videos(config, videos, champion is not None and not retagged, count, promote),
    ]
    if videos:
        floors = _compare_metrics(config, resampler, overall, None) if growth and config.min else rows
        found += [checks.floor(floors[name], overall.metrics[name], at) for name, at in config.min.items()]
        if champion and retagged:
            found.append(checks.same_weights())
        elif champion:
            found += growth.additions if growth else []
            if growth and any(check.outcome == "passed" for check in growth.additions):
                scale = abs(champion.metrics[metric].value) if metric in growth.relative else 1
                found.append(checks.not_worse(config, rows[metric], scale, promote))
            else:
                found.append(checks.better(config, rows[metric], promote))
            found += [checks.slice_unharmed(config, row) for row in slices]
        elif not has_champion:
            if baseline is None:
                raise ValueError("with no champion, the candidate must be judged against a baseline")
            found.append(checks.beats_baseline(metric, ours.metrics[metric], baseline.metrics[metric]))

    return Verdict(
        passed=not any(check.rejects for check in found),
        reason=_deciding(found).detail,
        metric=metric,
        videos=candidate.videos,
        has_champion=has_champion,
        checks=found,
        comparisons=list(rows.values()),
        slices=slices,
        overall={name: each.value for name, each in overall.metrics.items()} if growth else {},
        confidence=1 - RISK / config.nights,
    )


def _deciding(found: Sequence[Check]) -> Check:
    """The first check that rejects, or else the one that shows the candidate's merit."""
    rejecting = [check for check in found if check.rejects]
    return (rejecting or [check for check in found if check.rule in ("better", "baseline")])[0]


def _coverage(card: Scores) -> list[object]:
    return [card.videos, *((each.name, each.videos) for each in card.slices)]


def _compare_metrics(
    config: GateConfig, resampler: Resampler, candidate: Scores, champion: Scores | None
) -> dict[str, Comparison]:
    if not candidate.videos:
        return {}
    rows = {}
    for name, metric in candidate.metrics.items():
        videos, theirs = candidate.size(name), champion.metrics[name] if champion else None
        rows[name] = _compare(
            name, videos, metric, theirs, resampler if videos >= config.min_videos else None, RISK / config.nights
        )
    return rows


def _compare_slices(
    config: GateConfig, resampler: Resampler, candidate: Scores, champion: Scores | None
) -> list[Comparison]:
    # Bonferroni's correction: the slices that are large enough to test share one risk between them.
    risk = RISK / max(1, sum(each.videos >= config.min_slice_videos for each in candidate.slices))
    rows = []
    for at, ours in enumerate(candidate.slices):
        theirs = champion.slices[at].metric if champion else None
        usable = resampler if ours.videos >= config.min_slice_videos else None
        rows.append(_compare(ours.name, ours.videos, ours.metric, theirs, usable, risk))
    return rows


def _compare(
    name: str, videos: int, ours: Metric, theirs: Metric | None, resampler: Resampler | None, risk: float = RISK
) -> Comparison:
    """One row of the verdict. Without a resampler, it has no intervals."""
    if theirs is None:
        alone = resampler.estimate(ours, videos) if resampler else Estimate(value=ours.value)
        return Comparison(name=name, videos=videos, candidate=alone)
    if resampler:
        candidate, champion, gain = resampler.compare(ours, theirs, videos, risk)
    else:
        candidate, champion = Estimate(value=ours.value), Estimate(value=theirs.value)
        gain = Estimate(value=direction(ours) * (ours.value - theirs.value))
    return Comparison(name=name, videos=videos, candidate=candidate, champion=champion, gain=gain)
