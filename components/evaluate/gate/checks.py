"""The gate's rules, each with the sentence that explains its outcome.

Wherever a rule takes `promote`, it is the command with which a person can overrule the gate.
"""

from functools import partial
from typing import Literal

from filmgate.base.console import signed
from filmgate.config import GateConfig
from filmgate.config.gate import MIN_GROUPS
from filmgate.metrics.resampling import RISK, Metric, direction
from filmgate.registry import Check, Comparison
from filmgate.tasks import title

EXPORT_TOLERANCE = 1e-4


def finite_scores(finite: bool) -> Check:
    """Sound: none of the candidate's scores may be NaN or infinite."""
    check = partial(Check, rule="sound", subject="scores")
    if finite:
        return check(outcome="passed", detail="Every score is finite.")
    return check(outcome="failed", detail="Some of the candidate's scores are NaN or infinite.")


def faithful_export(difference: float | None) -> Check:
    """Sound: the export must give what the Keras model gives. The largest `difference` is None if it is not finite."""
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
    """Comparable: the candidate must serve the champion's callers. `incomparable` says why it cannot, if so."""
    check = partial(Check, rule="comparable", subject="classes")
    if not incomparable:
        return check(outcome="passed", detail="The candidate keeps the champion's inputs, outputs and classes.")
    return check(
        outcome="failed",
        detail=f"The candidate cannot stand in for the champion ({incomparable.rstrip('.')}); "
        f"if the change is intended, use {promote}.",
    )


def enough_videos(config: GateConfig, videos: int, compared: bool, groups: int | None, promote: str) -> Check:
    """Comparable: two models that are `compared` need enough test videos and groups. One alone needs one video."""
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
    """Floor: a metric's point value must meet its `threshold` in `gate.min`."""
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


def beats_baseline(metric: str, candidate: Metric, baseline: Metric) -> Check:
    """Baseline: a first model's point value must beat that of a model that ignores its input."""
    return _against_baseline("baseline", "With no champion yet", metric, candidate, baseline)


def addition_works(addition: str, metric: str, candidate: Metric | None, baseline: Metric | None) -> Check:
    """Addition: on some new classes or a new output, which `addition` names, the candidate must beat the baseline.

    The metrics are None if they could not be measured. Nothing is shown either where both are 0, as with no true
    case, or where both are 1, as when the only known cases are true.
    """
    if candidate is None or baseline is None or (candidate.value == baseline.value and baseline.value in (0, 1)):
        detail = f"Nothing in the test videos shows that {addition} can be predicted."
        return Check(rule="addition", subject=metric, outcome="too_small", detail=detail)
    return _against_baseline("addition", f"On {addition}", metric, candidate, baseline)


def _against_baseline(
    rule: Literal["baseline", "addition"], opening: str, metric: str, candidate: Metric, baseline: Metric
) -> Check:
    beats = direction(candidate) * (candidate.value - baseline.value) > 0
    verb = "beats" if beats else "does not beat"
    return Check(
        rule=rule,
        subject=metric,
        outcome="passed" if beats else "failed",
        detail=f"{opening}, {title(metric)} {candidate.value:.4f} {verb} "
        f"the {baseline.value:.4f} of giving every video the train split's usual answer.",
        value=candidate.value,
        threshold=baseline.value,
    )


def better(config: GateConfig, row: Comparison, promote: str) -> Check:
    """Better: the lower bound of the gain on the deciding metric's `row` must be above `gate.min_gain`."""
    assert row.gain
    assert row.champion
    gain = row.gain.value
    needed = config.min_gain
    check = partial(Check, rule="better", subject=row.name, value=gain, interval=row.gain.interval, threshold=needed)
    if row.gain.interval is None:
        return check(outcome="too_small", detail="There are too few test videos for an interval.")

    lower_bound, _ = row.gain.interval
    scores = f"{title(row.name)} is {row.candidate.value:.4f} against the champion's {row.champion.value:.4f}"
    if lower_bound > needed:
        if lower_bound > 0:
            finding = f"a gain of at least {signed(lower_bound)}"
        else:
            finding = f"not worse by {-needed:g} or more"
        confidence = 100 * (1 - RISK / config.nights)
        return check(outcome="passed", detail=f"{scores}: {finding}, with {confidence:.4g}% confidence.")
    if gain <= needed:
        finding = "no better" if gain <= 0 <= needed else f"short of gate.min_gain, {needed:+g}"
        return check(outcome="failed", detail=f"{scores}, which is {finding}.")

    # The margin shrinks with the square root of the number of videos.
    margin = gain - lower_bound
    videos_needed = row.videos * (margin / (gain - needed)) ** 2
    rounded = float(f"{videos_needed:.2g}")
    hint = f" (a difference of this size needs about {rounded:,.0f})" if row.videos < rounded < 1e8 else ""
    return check(
        outcome="failed",
        detail=f"{scores}, but {row.videos:,} test videos are too few to tell that from chance{hint}: "
        f"{_get_more(config, row.videos)}, or use {promote}.",
    )


def not_worse(config: GateConfig, row: Comparison, scale: float, promote: str) -> Check:
    """Takes the place of `better` for a candidate whose additions work.

    The loss may be `gate.growth_tolerance` at most, and its bound three times that. `scale` multiplies the tolerance,
    for a metric that has a unit.
    """
    assert row.gain
    assert row.champion
    gain = row.gain.value
    allowed = config.growth_tolerance * scale
    check = partial(Check, rule="better", subject=row.name, value=gain, interval=row.gain.interval, threshold=-allowed)
    if row.gain.interval is None:
        return check(outcome="too_small", detail="There are too few test videos for an interval.")

    lower_bound, _ = row.gain.interval
    scores = f"On what both predict, {title(row.name)} is {row.candidate.value:.4f}"
    scores += f" against the champion's {row.champion.value:.4f}"
    is_tolerated = gain >= -allowed and lower_bound >= -3 * allowed
    if is_tolerated or lower_bound > config.min_gain:
        return check(outcome="passed", detail=f"{scores}, which is not worse, and the candidate adds to it.")
    if gain < -allowed:
        return check(outcome="failed", detail=f"{scores}, which is worse by more than gate.growth_tolerance.")
    detail = f"{scores}, but {row.videos:,} test videos are too few to rule out a loss of {-lower_bound:.4f}"
    return check(outcome="failed", detail=f"{detail}: {_get_more(config, row.videos)}, or use {promote}.")


def same_weights() -> Check:
    """Takes the place of `better` for a candidate that differs from the champion only in its thresholds."""
    detail = "The candidate has the champion's weights, with thresholds for the new `tags` settings."
    return Check(rule="better", subject="tags", outcome="passed", detail=detail)


def dummy_training() -> Check:
    """Sound: a model that was trained only to time the training always fails."""
    detail = "With train.dummy_feed the model saw one batch alone. Such a run is for timing, and is never pushed."
    return Check(rule="sound", subject="training", outcome="failed", detail=detail)


def slice_unharmed(config: GateConfig, row: Comparison) -> Check:
    """Slice: fails only if even the upper bound of the gain on a slice is a loss beyond `gate.slice_tolerance`."""
    assert row.gain
    gain = row.gain.value
    interval = row.gain.interval
    allowed = config.slice_tolerance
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
    """Advice on how to get more test videos."""
    if videos >= config.max_videos:
        return "raise gate.max_videos"
    return "add new videos (to data.test, if it is set) or raise data.test_fraction"
