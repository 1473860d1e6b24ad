import json
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks.simulation import Videos, vocabulary
from filmgate.components.evaluate.gate import Soundness, checks, judge
from filmgate.config import Config
from filmgate.config.gate import GateConfig
from filmgate.data.video import bucket_of
from filmgate.metrics import Ranking
from filmgate.metrics.bucketed import Mean
from filmgate.metrics.resampling import Scores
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
    assert "too few to tell that from chance" in verdict.reason
    assert "raise gate.max_videos" in verdict_of(STRONG + 0.02, STRONG, videos=300, max_videos=300).reason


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
    assert verdict_of(5.0, None, videos=5).passed


@pytest.mark.parametrize(("videos", "champion"), [(5, WEAK), (0, WEAK), (0, None)])
def test_too_few_videos_says_how_to_go_on(videos, champion):
    verdict = verdict_of(5.0, champion, videos=videos)
    assert rejecting(verdict)[0] == ("comparable", "videos")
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
