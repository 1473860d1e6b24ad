"""The gate's rules, each with the sentence that explains its outcome."""

from functools import partial

from filmgate.base.console import signed
from filmgate.config import GateConfig
from filmgate.config.gate import MIN_GROUPS
from filmgate.metrics.resampling import RISK, Metric, direction
from filmgate.registry import Check, Comparison
from filmgate.tasks import title

EXPORT_TOLERANCE = 1e-4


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


def stands_in(incomparable: str | None, promote: str) -> Check:
    check = partial(Check, rule="comparable", subject="classes")
    if not incomparable:
        return check(outcome="passed", detail="The candidate keeps the champion's inputs, outputs and classes.")
    return check(
        outcome="failed",
        detail=f"The candidate cannot stand in for the champion ({incomparable.rstrip('.')}); "
        f"if the change is intended, use {promote}.",
    )


def enough_videos(config: GateConfig, videos: int, compared: bool, groups: int | None, promote: str) -> Check:
    needed = config.min_videos if compared else 1
    check = partial(Check, rule="comparable", subject="videos", value=videos, threshold=needed)
    if compared and videos >= needed and groups is not None and groups < MIN_GROUPS:
        detail = (
            f"Too few groups of test videos to tell the two models apart ({groups}, and the gate needs {MIN_GROUPS})"
        )
        return check(outcome="too_small", detail=f"{detail}: {_get_more(config, videos)}, or use {promote}.")
    if videos >= needed:
        return check(outcome="passed", detail=f"There are enough unseen test videos ({videos:,}).")
    if not compared:
        return check(outcome="too_small", detail=f"There are no unseen test videos: {_get_more(config, videos)}.")
    return check(
        outcome="too_small",
        detail=f"Too few test videos to tell the two models apart ({videos:,} that neither has seen, and "
        f"gate.min_videos is {needed:,}): {_get_more(config, videos)}, or use {promote}.",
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


def better(config: GateConfig, row: Comparison, promote: str) -> Check:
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
        return check(
            outcome="passed", detail=f"{scores}: {finding}, with {100 * (1 - RISK / config.nights):.4g}% confidence."
        )
    if gain <= needed:
        finding = "no better" if gain <= 0 <= needed else f"short of gate.min_gain, {needed:+g}"
        return check(outcome="failed", detail=f"{scores}, which is {finding}.")
    # The margin shrinks with the square root of the number of videos.
    enough = float(f"{row.videos * ((gain - interval[0]) / (gain - needed)) ** 2:.2g}")
    hint = f" (a difference of this size needs about {enough:,.0f})" if row.videos < enough < 1e8 else ""
    return check(
        outcome="failed",
        detail=f"{scores}, but {row.videos:,} test videos are too few to tell that from chance{hint}: "
        f"{_get_more(config, row.videos)}, or use {promote}.",
    )


def not_worse(config: GateConfig, row: Comparison, scale: float, promote: str) -> Check:
    """Takes the place of `better` for a candidate whose additions work. `scale` is the size of the metric's unit."""
    assert row.gain
    assert row.champion
    gain, interval, allowed = row.gain.value, row.gain.interval, config.growth_tolerance * scale
    check = partial(Check, rule="better", subject=row.name, value=gain, interval=interval, threshold=-allowed)
    if interval is None:
        return check(outcome="too_small", detail="There are too few test videos for an interval.")
    scores = f"On what both predict, {title(row.name)} is {row.candidate.value:.4f}"
    scores += f" against the champion's {row.champion.value:.4f}"
    if (gain >= -allowed and interval[0] >= -3 * allowed) or interval[0] > config.min_gain:
        return check(outcome="passed", detail=f"{scores}, which is not worse, and the candidate adds to it.")
    if gain < -allowed:
        return check(outcome="failed", detail=f"{scores}, which is worse by more than gate.growth_tolerance.")
    detail = f"{scores}, but {row.videos:,} test videos are too few to rule out a loss of {-interval[0]:.4f}"
    return check(outcome="failed", detail=f"{detail}: {_get_more(config, row.videos)}, or use {promote}.")


def addition_works(what: str, metric: str, ours: Metric | None, baseline: Metric | None) -> Check:
    """`what` names some new classes or a new output."""
    check = partial(Check, rule="addition", subject=metric)
    if ours is None or baseline is None or ours.value == baseline.value == 0:
        return check(outcome="too_small", detail=f"Nothing in the test videos shows that {what} can be predicted.")
    beats = direction(ours) * (ours.value - baseline.value) > 0
    return check(
        outcome="passed" if beats else "failed",
        detail=f"On {what}, {title(metric)} {ours.value:.4f} {'beats' if beats else 'does not beat'} "
        f"the {baseline.value:.4f} of giving every video the train split's usual answer.",
        value=ours.value,
        threshold=baseline.value,
    )


def same_weights() -> Check:
    detail = "The candidate has the champion's weights, with thresholds for the new `tags` settings."
    return Check(rule="better", subject="tags", outcome="passed", detail=detail)


def dummy_training() -> Check:
    detail = "With train.dummy_feed the model saw one batch alone. Such a run is for timing, and is never pushed."
    return Check(rule="sound", subject="training", outcome="failed", detail=detail)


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
    return "add new videos (to data.test, if it is set) or raise data.test_fraction"
