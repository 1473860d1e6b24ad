"""The gate's checks on one pair of models. docs/gate.md gives the method and its limits.

`decision.py` picks the pairs, and adds what the registry has to say, such as a hold.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from filmgate.components.evaluate.gate import checks, merit
from filmgate.components.evaluate.gate.rows import Rows
from filmgate.components.evaluate.gate.terms import Soundness, Terms, first_attempt
from filmgate.config import GateConfig
from filmgate.metrics.estimate import Estimate
from filmgate.metrics.paired import PairedTest
from filmgate.metrics.resampling import RISK, Metric, Scores
from filmgate.registry import Check, Comparison, Verdict

TAG_F1 = "tag_f1"
TAG_PRECISION = "tag_precision"
USUAL_TERMS = Terms()


class _Merit(NamedTuple):
    """The check on the deciding metric, the gain over the champion that it rests on, and the risk of its bounds."""

    check: Check
    gain: Estimate | None = None
    risk: float = RISK


def judge(
    config: GateConfig,
    candidate: Scores,
    champion: Scores | None,
    baseline: Scores | None,
    soundness: Soundness,
    incomparable: str | None = None,
    terms: Terms = USUAL_TERMS,
) -> Verdict:
    """Runs every check that applies. All scores must be of the same videos and slices.

    `incomparable` says why the candidate cannot stand in for the champion, which may then have no scores.
    `baseline`, the model that predicts each class's training frequency, is needed only where there is no champion.
    """
    growth = terms.growth
    has_champion = bool(champion or incomparable)
    if not has_champion and baseline is None:
        raise ValueError("with no champion, the candidate must be judged against a baseline")
    overall = candidate.finite()
    compared = growth.shared.finite() if growth else overall  # the candidate's scores on the champion's terms
    if champion and _coverage(champion) != _coverage(compared):
        raise ValueError("the candidate and the champion were not scored on the same videos and slices")
    if champion and len(champion.finite().metrics) < len(champion.metrics):
        incomparable = "the champion's own scores on these videos are not finite"
        champion = None
        compared = overall

    metric = config.metric
    if growth and metric in overall.metrics and metric not in compared.metrics:
        # The metric is of a new output, which the champion lacks, so the champion's own main metric decides.
        metric = next(iter(compared.metrics), metric)
    videos = min([compared.size(metric), *map(overall.size, config.min)])

    outcomes = _check_soundness(soundness)
    if has_champion:
        outcomes.append(checks.stands_in(incomparable, terms.promote))
    outcomes.append(checks.has_videos(videos, config.min_videos if has_champion else 1, terms.promote))

    deciding = None
    if videos and champion:
        can_pass = not any(check.rejects for check in outcomes)
        deciding = _against_champion(config, terms, metric, compared, champion, can_pass)
    elif videos and baseline and not has_champion:
        pair = merit.Pair(config, terms, metric, compared.metrics[metric], baseline.metrics[metric], videos)
        deciding = _Merit(merit.beats_baseline(pair))

    risk = deciding.risk if deciding else RISK
    table = Rows(config, terms)
    rows = table.of_metrics(compared, champion, risk)
    slices = table.of_slices(compared, champion)
    if deciding and deciding.gain:
        rows[metric] = rows[metric].model_copy(update={"gain": table.bounded(metric, deciding.gain)})

    if videos:
        floor_rows = table.of_metrics(overall, None, RISK) if growth and config.min else rows
        outcomes += [checks.floor(floor_rows[name], overall.metrics[name], floor) for name, floor in config.min.items()]
    if deciding:
        outcomes += [*(growth.additions if growth and champion else ()), deciding.check]
        if champion and not terms.retagged:
            outcomes += [checks.slice_unharmed(config, row) for row in slices]
        if not any(check.rejects for check in outcomes):
            outcomes += _check_tags(config, terms, metric, compared, champion, rows)

    return Verdict(
        passed=not any(check.rejects for check in outcomes),
        reason=_reason(outcomes),
        metric=metric,
        videos=candidate.videos,
        has_champion=has_champion,
        checks=outcomes,
        comparisons=list(rows.values()),
        slices=slices,
        overall={name: overall.metrics[name].value for name in overall.metrics} if growth else {},
        confidence=1 - risk,
        follows_change=terms.needs_no_gain,
    )


def _check_soundness(soundness: Soundness) -> list[Check]:
    difference = soundness.difference if math.isfinite(soundness.difference) else None
    outcomes = [checks.finite_scores(soundness.finite), checks.faithful_export(difference)]
    if soundness.dummy_feed:
        outcomes.append(checks.dummy_training())
    return outcomes


def _against_champion(
    config: GateConfig, terms: Terms, metric: str, candidate: Scores, champion: Scores, can_pass: bool
) -> _Merit:
    """The candidate must be better; or only not worse, if the user changed classes or labels, or an addition works.

    An attempt to show a gain is recorded in the registry, by `terms.attempt`, if the candidate `can_pass` whatever
    else was checked. An attempt's risk is 0 where there are too few groups to pass.
    """
    if terms.retagged:
        return _Merit(checks.same_weights())
    pair = merit.Pair(
        config, terms, metric, candidate.metrics[metric], champion.metrics[metric], candidate.size(metric)
    )
    if terms.needs_no_gain:
        gain = pair.test.estimate(RISK)
        return _Merit(merit.not_worse(pair, gain), gain)

    is_attempt = can_pass and config.min_gain >= 0
    attempt = (terms.attempt if is_attempt else first_attempt)(pair.test.groups)
    gain = pair.test.estimate(attempt.risk) if attempt.risk else Estimate(value=pair.test.gain)
    return _Merit(merit.better(pair, gain, attempt), gain, attempt.risk or RISK)


def _check_tags(
    config: GateConfig,
    terms: Terms,
    metric: str,
    candidate: Scores,
    champion: Scores | None,
    rows: dict[str, Comparison],
) -> list[Check]:
    """The checks on each output's tags, as the candidate's own thresholds give them."""
    outcomes = []
    for name, tags in candidate.metrics.items():
        if name.endswith(TAG_PRECISION) and terms.precision:
            outcomes.append(checks.precise_tags(rows[name], terms.precision, terms.promote))
        if not name.endswith(TAG_F1):
            continue
        champion_tags: Metric | None = champion.metrics.get(name) if champion else None
        is_main_output = name.rpartition("/")[0] == metric.rpartition("/")[0]
        # Another output may have no true case among the test videos.
        if tags.value == 0 and (is_main_output or (champion_tags and champion_tags.value > 0)):
            outcomes.append(checks.no_right_tag(name, terms.promote))
        elif champion_tags:
            gain = PairedTest(tags, champion_tags, config.replicates, config.seed).estimate(RISK)
            outcomes.append(checks.tags_not_much_worse(config, rows[name], gain, terms))
    return outcomes


def _reason(outcomes: Sequence[Check]) -> str:
    """What the first check that rejects found, or else the one that shows the candidate's merit."""
    rejecting = [check for check in outcomes if check.rejects]
    if not rejecting:
        # The checks on tags have the rule "better" too, but come later.
        return next(check.detail for check in outcomes if check.rule in ("better", "baseline"))
    sentences = [rejecting[0].detail]
    if rejecting[0].rule == "better":
        # An addition that was shown to work would have needed no gain.
        sentences += [check.detail for check in outcomes if (check.rule, check.outcome) == ("addition", "too_small")]
    return " ".join(sentences)


def _coverage(scores: Scores) -> tuple[int, list[tuple[str, int]]]:
    """How many videos were scored, in all and in each slice."""
    return scores.videos, [(class_slice.name, class_slice.videos) for class_slice in scores.slices]
