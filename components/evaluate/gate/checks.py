"""The gate's rules, each with the sentence that explains its outcome."""

from functools import partial

from filmgate.config import GateConfig
from filmgate.metrics.resampling import Metric, direction
from filmgate.registry import Check, Comparison
from filmgate.runtime import signed
from filmgate.tasks import title

EXPORT_TOLERANCE = 1e-4

_PROMOTE = "`filmgate registry promote --reason`"


def finite_scores(finite: bool) -> Check:
    check = partial(Check, rule="sound", subject="scores")
    if finite:
        return check(outcome="passed", detail="Every score is finite.")
    return check(outcome="failed", detail="Some of the candidate's scores are NaN or infinite.")


def faithful_export(difference: float | None) -> Check:
    check = partial(Check, rule="sound", subject="export", value=difference, threshold=EXPORT_TOLERANCE)
    if difference is None:
        return check(outcome="failed", detail="The export or the trained model gives scores that are not finite.")
    if difference <= EXPORT_TOLERANCE:
        return check(outcome="passed", detail="Each signature of the export gives what the trained model gives.")
    return check(
        outcome="failed",
        detail=f"The export's scores differ from the trained model's by up to {difference:.2g}, "
        f"more than the {EXPORT_TOLERANCE:g} allowed.",
    )


def same_classes(incomparable: str | None) -> Check:
    check = partial(Check, rule="comparable", subject="classes")
    if not incomparable:
        return check(outcome="passed", detail="Both models mean the same by each class id.")
    return check(
        outcome="failed",
        detail=f"The candidate cannot be compared with the champion ({incomparable.rstrip('.')}); "
        f"if the change is intended, use {_PROMOTE}.",
    )


def enough_videos(config: GateConfig, videos: int, compared: bool) -> Check:
    needed = config.min_videos if compared else 1
    check = partial(Check, rule="comparable", subject="videos", value=videos, threshold=needed)
    if videos >= needed:
        return check(outcome="passed", detail=f"There are enough unseen test videos ({videos:,}).")
    if not compared:
        return check(outcome="too_small", detail=f"There are no unseen test videos: {_get_more(config, videos)}.")
    return check(
        outcome="too_small",
        detail=f"Too few test videos to tell the two models apart ({videos:,} that neither has seen, and "
        f"gate.min_videos is {needed:,}): {_get_more(config, videos)}, or use {_PROMOTE}.",
    )


def floor(row: Comparison, metric: Metric, threshold: float) -> Check:
    met = direction(metric) * (metric.value - threshold) >= 0
    return Check(
        rule="floor",
        subject=row.name,
        outcome="passed" if met else "failed",
        detail=f"{title(row.name)} is {metric.value:.4f}, which {'meets' if met else 'misses'} "
        f"the floor of {threshold:g} in gate.min.",
        value=metric.value,
        interval=row.candidate.interval,
        threshold=threshold,
    )


def beats_baseline(metric: str, ours: Metric, baseline: Metric) -> Check:
    beats = direction(ours) * (ours.value - baseline.value) > 0
    verb = "beats" if beats else "does not beat"
    return Check(
        rule="baseline",
        subject=metric,
        outcome="passed" if beats else "failed",
        detail=f"With no champion yet, {title(metric)} {ours.value:.4f} {verb} "
        f"the {baseline.value:.4f} of giving every video the train split's usual answer.",
        value=ours.value,
        threshold=baseline.value,
    )


def better(config: GateConfig, row: Comparison) -> Check:
    assert row.gain
    assert row.champion
    gain, interval, needed = row.gain.value, row.gain.interval, config.min_gain
    check = partial(Check, rule="better", subject=row.name, value=gain, interval=interval, threshold=needed)
    if interval is None:
        return check(outcome="too_small", detail="There are too few test videos for an interval.")
    scores = f"{title(row.name)} is {row.candidate.value:.4f} against the champion's {row.champion.value:.4f}"
    if interval[0] > needed:
        finding = (
            f"a gain of at least {signed(interval[0])}" if interval[0] > 0 else f"not worse by {-needed:g} or more"
        )
        return check(outcome="passed", detail=f"{scores}: {finding}, with 95% confidence.")
    if gain <= needed:
        finding = "no better" if gain <= 0 <= needed else f"short of gate.min_gain, {needed:+g}"
        return check(outcome="failed", detail=f"{scores}, which is {finding}.")
    # The margin shrinks with the square root of the number of videos.
    enough = float(f"{row.videos * ((gain - interval[0]) / (gain - needed)) ** 2:.2g}")
    hint = f" (a difference of this size needs about {enough:,.0f})" if row.videos < enough < 1e8 else ""
    return check(
        outcome="failed",
        detail=f"{scores}, but {row.videos:,} test videos are too few to tell that from chance{hint}: "
        f"{_get_more(config, row.videos)}, or use {_PROMOTE}.",
    )


def slice_unharmed(config: GateConfig, row: Comparison) -> Check:
    assert row.gain
    gain, interval, allowed = row.gain.value, row.gain.interval, config.slice_tolerance
    check = partial(Check, rule="slice", subject=row.name, value=gain, interval=interval, threshold=-allowed)
    if interval is None:
        return check(outcome="too_small", detail=f"{row.name}: too few test videos to tell ({row.videos:,}).")
    if interval[1] >= -allowed:
        return check(outcome="passed", detail=f"{row.name}: no harm is shown.")
    return check(
        outcome="failed",
        detail=f'The slice "{row.name}" is worse by {-gain:.4f}, and with confidence by more than '
        f"gate.slice_tolerance, {allowed:g}.",
    )


def _get_more(config: GateConfig, videos: int) -> str:
    if videos >= config.max_videos:
        return "raise gate.max_videos"
    return "add new videos (to data.test, if it is set)"
