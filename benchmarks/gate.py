"""What the gate costs on a full-size test set, and how often it is wrong.

python -m benchmarks.gate [cost] [errors] [power] [nights] [groups]
"""

import argparse
import resource
import time
from dataclasses import replace

import numpy as np

from benchmarks.simulation import Videos, vocabulary
from filmgate.components.evaluate.gate import Soundness, judge
from filmgate.config.data import YT8M_CLASSES
from filmgate.config.gate import GateConfig
from filmgate.metrics.ranking import Ranking
from filmgate.metrics.resampling import Scores
from filmgate.registry.verdict import Verdict
from filmgate.tasks.labels.judging import class_slices, label_scores

SOUND = Soundness(finite=True, difference=0.0)
CHAMPION_SKILL = 2.5
NIGHTS = 30
# The simulations run thousands of gates, so each is small.
VIDEOS = 2000
CLASSES = 200
VERTICALS = 5
REPLICATES = 200


def cost(count: int) -> None:
    """Prints the time and the memory of one whole gate on `count` test videos."""
    videos = Videos.draw(count, YT8M_CLASSES, seed=0)
    candidate = videos.ranked_by(3.02, model=1)
    champion = videos.ranked_by(3.0, model=2)
    started = time.perf_counter()
    cpu_started = time.process_time()
    slices = class_slices(videos.class_counts, vocabulary(YT8M_CLASSES, verticals=25))
    verdict = judge(
        GateConfig(),
        label_scores(candidate, videos.hashes, slices),
        label_scores(champion, videos.hashes, slices),
        label_scores(candidate.with_constant(videos.class_counts), videos.hashes),
        SOUND,
    )
    seconds = time.perf_counter() - started
    cpu_seconds = time.process_time() - cpu_started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{count:,} videos, {YT8M_CLASSES} classes, {len(slices)} slices: {verdict.reason}")
    print(f"  {seconds:.0f} s, {cpu_seconds:.0f} s of CPU; the process peaked at {peak:.2f} GB, results included")


def errors(trials: int) -> None:
    """Prints how often a candidate that is no better is pushed, and how often each comparison favours it."""
    print(f"Two models of equal true quality, {trials:,} test sets of {CLASSES} classes:")
    for count in (100, VIDEOS):
        verdicts = [_trial(count, CHAMPION_SKILL, seed) for seed in range(trials)]
        print(f"  {count:,} videos: pushed {_push_rate(verdicts)}")
        for comparisons in zip(*(verdict.comparisons for verdict in verdicts), strict=True):
            higher = []
            better = []
            for comparison in comparisons:
                if comparison.gain and comparison.gain.interval:
                    higher.append(comparison.gain.value > 0)
                    better.append(comparison.gain.interval[0] > 0)
            print(f"    {comparisons[0].name:<10} shown better {_rate(better)}; merely higher {_rate(higher)}")


def power(trials: int) -> None:
    """Prints how often a better candidate is pushed, for gains of four sizes."""
    print(f"A candidate that is truly better, {trials:,} test sets of {VIDEOS:,} videos:")
    for extra_skill in (0.015, 0.03, 0.06, 0.09):
        skill = CHAMPION_SKILL + extra_skill
        usual = [_trial(VIDEOS, skill, seed) for seed in range(trials)]
        strict = [_trial(VIDEOS, skill, seed, gate_nights=NIGHTS) for seed in range(trials)]
        gains = [verdict.comparisons[0].gain for verdict in usual if verdict.comparisons]
        mean_gain = np.mean([gain.value for gain in gains if gain])
        print(
            f"  GAP {mean_gain:+.4f} on average: pushed {_push_rate(usual)}, "
            f"and with gate.nights {NIGHTS} {_push_rate(strict)}"
        )


def nights(months: int) -> None:
    """Prints how often a month of nightly runs pushes a candidate that is no better."""
    print(f"{NIGHTS} nights of candidates no better than the champion, {months} times over:")
    for new_videos, gate_nights in ((False, 1), (True, 1), (True, NIGHTS)):
        pushes = np.array([_pushes_in_month(month, new_videos, gate_nights) for month in range(months)])
        name = f"{'new' if new_videos else 'the same'} test videos every night, gate.nights {gate_nights}"
        print(f"  {name}: at least one push {_rate(pushes > 0)}; {pushes.mean():.2f} pushes on average")


def _pushes_in_month(month: int, new_videos: bool, gate_nights: int) -> int:
    config = GateConfig(replicates=REPLICATES, nights=gate_nights)
    champion_night = 0  # a model is numbered by the night that made it
    pushes = 0
    for night in range(1, NIGHTS + 1):
        seed = month * NIGHTS
        if new_videos:
            seed += night
        videos = Videos.draw(VIDEOS, CLASSES, seed)
        candidate = _gap_scores(videos.ranked_by(CHAMPION_SKILL, night), videos.hashes)
        champion = _gap_scores(videos.ranked_by(CHAMPION_SKILL, champion_night), videos.hashes)
        if judge(config, candidate, champion, None, SOUND).passed:
            champion_night = night
            pushes += 1
    return pushes


def groups(trials: int) -> None:
    """Prints how often a candidate that is no better is pushed on clips cut from sources, with and without groups."""
    print(f"Two models of equal true quality, {trials:,} test sets of clips cut from sources:")
    for sources, most_clips in ((12, 30), (40, 30), (200, 20)):
        pairs = [_trial_on_clips(sources, most_clips, seed) for seed in range(trials)]
        ungrouped, grouped = map(list, zip(*pairs, strict=True))
        print(f"  {sources} sources: pushed {_push_rate(ungrouped)}, and with data.group_key {_push_rate(grouped)}")


def _trial_on_clips(sources: int, most_clips: int, seed: int) -> tuple[Verdict, Verdict]:
    """The verdicts when clips count as independent, and when they are grouped by source.

    The clips of a source share its labels and each model's scores, which is the worst case.
    """
    videos = Videos.draw(sources, 20, seed)
    rng = np.random.default_rng(seed)
    source_of_clip = np.repeat(np.arange(sources), rng.integers(most_clips // 3, most_clips, sources))
    labels = videos.labels[source_of_clip]
    candidate = Ranking.of(videos.scores(1.5, model=1)[source_of_clip], labels)
    champion = Ranking.of(videos.scores(1.5, model=2)[source_of_clip], labels)
    clip_hashes = rng.integers(0, 2**63, len(source_of_clip), np.uint64)
    source_hashes = videos.hashes[source_of_clip]
    config = GateConfig(replicates=REPLICATES, seed=seed)

    def verdict(hashes: np.ndarray, group: np.ndarray | None) -> Verdict:
        return judge(config, _gap_scores(candidate, hashes), _gap_scores(champion, hashes), None, SOUND, groups=group)

    return verdict(clip_hashes, None), verdict(source_hashes, source_hashes)


def _gap_scores(ranking: Ranking, hashes: np.ndarray) -> Scores:
    """The deciding metric alone, since the others take most of the time."""
    scores = label_scores(ranking, hashes)
    return replace(scores, metrics={"gap": scores.metrics["gap"]})


def _trial(count: int, candidate_skill: float, seed: int, gate_nights: int = 1) -> Verdict:
    """The gate's verdict on a new test set of `count` videos."""
    videos = Videos.draw(count, CLASSES, seed)
    slices = class_slices(videos.class_counts, vocabulary(CLASSES, VERTICALS))
    candidate = label_scores(videos.ranked_by(candidate_skill, model=1), videos.hashes, slices)
    champion = label_scores(videos.ranked_by(CHAMPION_SKILL, model=2), videos.hashes, slices)
    config = GateConfig(replicates=REPLICATES, seed=seed, nights=gate_nights)
    return judge(config, candidate, champion, None, SOUND)


def _push_rate(verdicts: list[Verdict]) -> str:
    return _rate([verdict.passed for verdict in verdicts])


def _rate(events: list[bool] | np.ndarray) -> str:
    """The share that is true, and its standard error."""
    share = float(np.mean(events))
    standard_error = (share * (1 - share) / len(events)) ** 0.5
    return f"{share:.1%} ± {standard_error:.1%}"


def main() -> None:
    """Runs the parts that the command line names, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="the parts to run; all by default")
    parser.add_argument("--videos", type=int, default=1_112_356, help="the test set of `cost`")
    parser.add_argument("--trials", type=int, default=2000, help="the test sets of `errors`; scales the rest")
    options = parser.parse_args()
    fewer_trials = max(1, options.trials // 10)
    parts = {
        "cost": lambda: cost(options.videos),
        "errors": lambda: errors(options.trials),
        "power": lambda: power(fewer_trials),
        "nights": lambda: nights(fewer_trials),
        "groups": lambda: groups(options.trials),
    }
    for name in options.parts:
        if name not in parts:
            parser.error(f"no part named {name}; choose from {', '.join(parts)}")
    for name in options.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
