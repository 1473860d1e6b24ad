"""Decides whether a candidate replaces the champion. docs/gate.md gives the method and its limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from filmgate.components.evaluate.gate import checks
from filmgate.config import GateConfig
from filmgate.metrics.resampling import RISK, Metric, Resampler, Scores, direction
from filmgate.registry import Check, Comparison, Estimate, Verdict


@dataclass(frozen=True)
class Soundness:
    """What scoring the export showed about the export itself."""

    finite: bool
    """Whether every score was finite."""
    difference: float
    """The largest difference between any of its signatures and the Keras model."""


def judge(
    config: GateConfig,
    candidate: Scores,
    champion: Scores | None,
    baseline: Scores | None,
    soundness: Soundness,
    incomparable: str | None = None,
) -> Verdict:
    """Run every check that applies. All scores must be of the same videos and slices.

    `incomparable` says why there is a champion but no scores for it. `baseline`, the model that
    predicts each class's training frequency, is needed only where there is no champion at all.
    """
    champion = None if incomparable else champion
    if champion and _coverage(champion) != _coverage(candidate):
        raise ValueError("the candidate and the champion were not scored on the same videos and slices")
    has_champion = bool(champion or incomparable)
    resampler = Resampler(config.replicates, config.seed)
    rows = _compare_metrics(config, resampler, candidate, champion)
    slices = _compare_slices(config, resampler, candidate, champion)

    videos = min(map(candidate.size, (config.metric, *config.min)))
    found = [
        checks.finite_scores(soundness.finite),
        checks.faithful_export(soundness.difference if math.isfinite(soundness.difference) else None),
        *([checks.same_classes(incomparable)] if has_champion else []),
        checks.enough_videos(config, videos, compared=champion is not None),
    ]
    if videos:
        found += [checks.floor(rows[name], candidate.metrics[name], at) for name, at in config.min.items()]
        if champion:
            found.append(checks.better(config, rows[config.metric]))
            found += [checks.slice_unharmed(config, row) for row in slices]
        elif not has_champion:
            if baseline is None:
                raise ValueError("with no champion, the candidate must be judged against a baseline")
            ours, theirs = candidate.metrics[config.metric], baseline.metrics[config.metric]
            found.append(checks.beats_baseline(config.metric, ours, theirs))

    return Verdict(
        passed=not any(check.rejects for check in found),
        reason=_deciding(found).detail,
        metric=config.metric,
        videos=candidate.videos,
        has_champion=has_champion,
        checks=found,
        comparisons=list(rows.values()),
        slices=slices,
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
        rows[name] = _compare(name, videos, metric, theirs, resampler if videos >= config.min_videos else None)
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
