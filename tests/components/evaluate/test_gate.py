import json
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks.simulation import Videos, vocabulary
from filmgate.components.evaluate.gate import Soundness, checks, judge
from filmgate.components.evaluate.gate.terms import Terms
from filmgate.config import Config
from filmgate.config.gate import GateConfig
from filmgate.data.video import bucket_of
from filmgate.metrics import Ranking
from filmgate.metrics.bucketed import Mean
from filmgate.metrics.resampling import Scores
from filmgate.registry.attempts import next_attempt
from filmgate.registry.verdict import Verdict
from filmgate.tasks.labels.metrics import class_slices, label_scores

CLASSES = 40
SOUND = Soundness(finite=True, difference=1e-7)
WEAK, STRONG = 2.0, 3.0


def verdict_of(candidate, champion, videos=1000, soundness=SOUND, incomparable=None, **settings):
    """Each model is a skill, and has noise of its own."""
    test = Videos.draw(videos, CLASSES, seed=0)
    slices = class_slices(test.class_counts, vocabulary(CLASSES, 4))
    ranking = test.ranked_by(candidate, model=1)
    return judge(
        GateConfig(replicates=200, **settings),
        label_scores(ranking, test.hashes, slices),
        None if champion is None else label_scores(test.ranked_by(champion, model=2), test.hashes, slices),
        label_scores(ranking.with_constant(test.class_counts), test.hashes),
        soundness,
        incomparable,
    )


def rejecting(verdict):
    assert verdict.passed == (not any(check.rejects for check in verdict.checks))
    return [(check.rule, check.subject) for check in verdict.checks if check.rejects]


@pytest.mark.parametrize("metric", ["gap", "map", "hit_at_one", "perr"])
def test_weak_then_strong_then_weak(metric):
    assert verdict_of(WEAK, None, metric=metric).passed
    assert verdict_of(STRONG, WEAK, metric=metric).passed
    assert rejecting(verdict_of(WEAK, STRONG, metric=metric))[0] == ("better", metric)


def test_min_videos_is_a_floor_on_replacing_a_champion():
    assert rejecting(verdict_of(STRONG, WEAK, min_videos=1001)) == [("comparable", "videos")]
    assert verdict_of(STRONG, WEAK, min_videos=1000).passed
    assert verdict_of(STRONG, None, min_videos=1001).passed


def test_the_verdict_holds_exact_values_and_is_repeatable():
    verdict, test = verdict_of(STRONG, WEAK), Videos.draw(1000, CLASSES, seed=0)
    ours, theirs = test.ranked_by(STRONG, 1).metrics(), test.ranked_by(WEAK, 2).metrics()
    assert verdict.metrics == pytest.approx(ours, abs=1e-12)
    (better,) = (check for check in verdict.checks if check.rule == "better")
    assert better.value == pytest.approx(ours["gap"] - theirs["gap"])
    assert better.threshold == 0 < better.interval[0] < better.value < better.interval[1]
    assert verdict == verdict_of(STRONG, WEAK) != verdict_of(STRONG, WEAK, seed=1)
    assert Verdict.model_validate_json(verdict.model_dump_json()) == verdict


@pytest.mark.parametrize("metric", ["gap", "map", "hit_at_one", "perr"])
def test_identical_results_are_not_better_in_any_order(metric):
    test = Videos.draw(500, CLASSES, seed=0)
    scores = test.scores(STRONG, 1)
    ours = label_scores(Ranking.of(scores, test.labels), test.hashes)
    theirs = label_scores(Ranking.of(scores[::-1], test.labels[::-1]), test.hashes[::-1])
    for pair in (ours, theirs), (theirs, ours):
        assert not judge(GateConfig(metric=metric, replicates=100), *pair, None, SOUND).passed


def test_one_lucky_swap_is_not_better():
    test = Videos.draw(3000, CLASSES, seed=0)
    ranking = test.ranked_by(WEAK, 1)
    order = ranking.pair_order()
    hits = ranking.hits.ravel()[order]
    for place in np.flatnonzero(~hits[:-1] & hits[1:])[:5]:
        scores = ranking.scores.copy()
        scores.flat[order[[place, place + 1]]] = scores.flat[order[[place + 1, place]]]
        ours, theirs = (
            label_scores(replace(ranking, scores=scores), test.hashes),
            label_scores(ranking, test.hashes),
        )
        assert ours.metrics["gap"].value > theirs.metrics["gap"].value
        assert not judge(GateConfig(replicates=100), ours, theirs, None, SOUND).passed


def test_min_gain_raises_or_lowers_the_bar():
    assert "short of gate.min_gain" in verdict_of(STRONG, WEAK, min_gain=0.5).reason
    lenient = verdict_of(STRONG - 0.05, STRONG, min_gain=-0.1)
    assert lenient.passed
    assert "not worse" in lenient.reason


def test_a_gain_within_chance_says_how_to_go_on():
    verdict = verdict_of(STRONG + 0.02, STRONG, videos=300)
    assert verdict.comparisons[0].gain.value > 0
    assert rejecting(verdict) == [("better", "gap")]
    assert "on 300 test videos that may be chance" in verdict.reason
    assert "Raise gate.max_videos" in verdict_of(STRONG + 0.02, STRONG, videos=300, max_videos=300).reason


def test_floors():
    assert rejecting(verdict_of(STRONG, WEAK, min={"gap": 0.1, "perr": 0.999})) == [("floor", "perr")]


def test_a_harmed_slice_rejects_a_model_that_is_better_overall():
    skill = np.where(np.arange(CLASSES) % 4 == 3, 2.0, 4.0)
    verdict = verdict_of(skill, STRONG)
    assert rejecting(verdict) == [("slice", "Vertical 3")]
    assert "Vertical 3" in verdict.reason
    assert verdict_of(skill, STRONG, slice_tolerance=0.9).passed
    unknown = verdict_of(skill, STRONG, min_slice_videos=5000)
    assert unknown.passed
    assert {check.outcome for check in unknown.checks if check.rule == "slice"} == {"too_small"}


def test_a_first_model_must_beat_the_class_frequencies():
    assert rejecting(verdict_of(0.0, None)) == [("baseline", "gap")]
    assert "always guessing the commonest class, with 95% confidence" in verdict_of(5.0, None, videos=5).reason
    lucky = verdict_of(5.0, None, videos=4)
    assert rejecting(lucky) == [("baseline", "gap")]
    assert "needs at least 5 test videos" in lucky.reason


@pytest.mark.parametrize(("videos", "champion"), [(4, WEAK), (0, WEAK), (0, None)])
def test_too_few_videos_says_how_to_go_on(videos, champion):
    verdict = verdict_of(5.0, champion, videos=videos)
    assert rejecting(verdict) == [("better", "gap") if videos else ("comparable", "videos")]
    assert "data.test" in verdict.reason
    assert len(verdict.metrics) == (4 if videos else 0)


def test_an_incomparable_champion_is_not_replaced():
    verdict = verdict_of(STRONG, None, incomparable="the class lists differ")
    assert rejecting(verdict) == [("comparable", "classes")]
    assert "the class lists differ" in verdict.reason
    assert "promote" in verdict.reason


def test_an_export_that_strays_is_rejected():
    assert rejecting(verdict_of(STRONG, WEAK, soundness=Soundness(True, 2e-4))) == [("sound", "export")]


def test_nan_scores_give_a_verdict_in_strict_json():
    verdict = verdict_of(np.nan, WEAK, soundness=Soundness(False, np.nan))
    assert rejecting(verdict)[:2] == [("sound", "scores"), ("sound", "export")]
    text = json.dumps(verdict.model_dump(), allow_nan=False)
    assert Verdict.model_validate_json(text) == verdict


def test_a_measure_where_lower_is_better():
    rng = np.random.default_rng(0)
    buckets = bucket_of(np.arange(500))
    small, large = (
        Scores(500, {"gap": Mean(rng.random(500) * size, buckets, higher_is_better=False)}) for size in (0.5, 1)
    )
    config = GateConfig(min={"gap": 0.3})
    assert judge(config, small, large, None, SOUND).passed
    assert judge(config, small, None, large, SOUND).passed
    assert rejecting(judge(config, large, small, None, SOUND)) == [("floor", "gap"), ("better", "gap")]


def test_scorecards_of_different_videos_are_a_mistake():
    with pytest.raises(ValueError, match="same videos"):
        judge(GateConfig(), Scores(5, {}), Scores(6, {}), None, SOUND)


@pytest.mark.parametrize("settings", [{"metric": "gapp"}, {"min": {"auc": 0.5}}, {"min": {"gap": 70}}])
def test_wrong_settings_are_refused(settings):
    with pytest.raises(ValidationError, match="gate"):
        Config(data={"train": "x"}, gate=settings)


def test_another_model_with_equal_results_is_not_worse():
    card = Scores(200, {"gap": Mean(np.ones(200), np.arange(200))})
    assert [judge(GateConfig(min_gain=bar), card, card, None, SOUND).passed for bar in (0, -0.05)] == [False, True]


@pytest.mark.parametrize(
    ("candidate", "baseline", "outcome"),
    [(0.9, 0.4, "passed"), (0.4, 0.4, "failed"), (0.9, 1, "failed"), (0, 0, "too_small"), (1, 1, "too_small")],
)
def test_a_new_class_needs_true_and_false_cases_to_be_judged(candidate, baseline, outcome):
    metrics = [Mean(np.array([value], float), np.zeros(1, int)) for value in (candidate, baseline)]
    assert checks.addition_works("the new class cat", "gap", *metrics).outcome == outcome


def right(count, videos=30, **others):
    """A model that gets the first so many videos right, with other metrics of the same kind."""
    counts = {"gap": count, **others}
    return Scores(videos, {name: Mean(np.arange(videos) < n, np.arange(videos)) for name, n in counts.items()})


def judged(candidate, champion, **terms):
    return judge(GateConfig(), candidate, champion, None, SOUND, terms=Terms(**terms))


def after(attempts):
    """The `attempt` of the terms, when so many have been made on the same groups."""

    def attempt(groups):
        made = []
        for _ in range(attempts + 1):
            made.append(next_attempt(made, groups))
        return made[-1]

    return attempt


@pytest.mark.parametrize("videos", [12, 30, 250])
def test_it_takes_five_more_videos_right_at_any_size(videos):
    config = GateConfig(replicates=10_000)
    verdicts = [judge(config, right(count, videos), right(5, videos), None, SOUND) for count in (9, 10)]
    assert [verdict.passed for verdict in verdicts] == [False, True]


def test_a_large_gain_on_thirty_videos_ships_even_at_the_tenth_attempt():
    assert judged(right(27), right(15)).passed
    assert judged(right(30), right(10), attempt=after(9)).passed
    assert judged(right(22), right(15)).passed
    assert "after 9 earlier attempts" in judged(right(22), right(15), attempt=after(9)).reason


def test_six_groups_allow_two_attempts_and_then_the_verdict_says_what_is_needed():
    groups = np.arange(30) // 5
    good, bad = (Scores(30, {"gap": Mean(np.full(30, value), groups)}) for value in (0.9, 0.5))
    verdicts = [judged(good, bad, groups=groups, attempt=after(earlier)) for earlier in range(3)]
    assert [verdict.passed for verdict in verdicts] == [True, True, False]
    assert "needs at least 9 groups of test videos. Add labelled videos of new groups" in verdicts[2].reason


@pytest.mark.parametrize("metric", ["gap", "map"])
def test_a_first_model_passes_on_five_groups_of_one_class_each(metric):
    groups = np.arange(30) // 6
    labels = (groups % 2)[:, None]
    ranking = Ranking.of(np.eye(2)[labels[:, 0]] * 0.8 + 0.1, labels)
    ours, baseline = label_scores(ranking, groups), label_scores(ranking.with_constant(np.array([0.6, 0.4])), groups)
    assert judge(GateConfig(metric=metric), ours, None, baseline, SOUND, terms=Terms(groups)).passed


def test_the_intervals_of_fractions_stay_within_0_to_1():
    (row,) = judged(right(30), right(1)).comparisons
    assert 0.85 < row.candidate.interval[0] < row.candidate.interval[1] == 1
    assert 0 < row.champion.interval[0] < row.champion.value < row.champion.interval[1]
    assert 0 < row.gain.interval[0] < row.gain.interval[1] <= 1


def test_an_ordered_change_passes_unless_it_is_worse_and_spends_nothing():
    terms = {"ordered": "it was ordered", "attempt": None}
    assert [judged(right(count), right(27), **terms).passed for count in (27, 24, 21)] == [True, True, False]
    assert not judged(right(230, 250), right(240, 250), **terms).passed


def test_a_candidate_that_is_not_compared_spends_nothing():
    terms = Terms(attempt=None)
    assert not judge(GateConfig(), right(30), right(1), None, Soundness(True, 1), terms=terms).passed
    assert not judge(GateConfig(), right(30), right(1), None, SOUND, "a class is lost", terms).passed


@pytest.mark.parametrize(
    ("tags", "precision", "failing"),
    [
        ({"tag_f1": 25}, None, []),
        ({"tag_f1": 15}, None, ["tag_f1"]),
        ({"tag_f1": 15, "tag_precision": 26}, 0.9, []),
        ({"tag_f1": 25, "tag_precision": 20}, 0.9, ["tag_precision"]),
        ({"tag_f1": 4, "tag_precision": 30}, 0.9, ["tag_f1"]),
        ({"tag_f1": 0}, 0.9, ["tag_f1"]),
    ],
)
def test_new_thresholds_are_judged(tags, precision, failing):
    verdict = judged(right(27, **tags), right(27, tag_f1=27), retagged=True, precision=precision)
    assert [subject for _, subject in rejecting(verdict)] == failing
