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
from filmgate.config.gate import GateConfig
from filmgate.metrics.ranking import Ranking
from filmgate.metrics.resampling import Scores
from filmgate.registry.verdict import Verdict
from filmgate.tasks.labels.judging import class_slices, label_scores

SOUND = Soundness(finite=True, difference=0.0)
SKILL = 2.5
# The simulations run thousands of gates, so each is small.
VIDEOS, CLASSES, VERTICALS, REPLICATES = 2000, 200, 5, 200
NIGHTS = 30


def cost(count: int) -> None:
    videos = Videos.draw(count, 3862, seed=0)
    candidate, champion = videos.ranked_by(3.02, 1), videos.ranked_by(3.0, 2)
    wall, cpu = time.perf_counter(), time.process_time()
    slices = class_slices(videos.class_counts, vocabulary(3862, 25))
    verdict = judge(
        GateConfig(),
        label_scores(candidate, videos.hashes, slices),
        label_scores(champion, videos.hashes, slices),
        label_scores(candidate.with_constant(videos.class_counts), videos.hashes),
        SOUND,
    )
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{count:,} videos, 3862 classes, {len(slices)} slices: {verdict.reason}")
    print(f"  {wall:.0f} s, {cpu:.0f} s of CPU; the process peaked at {peak:.2f} GB, results included")


def errors(trials: int) -> None:
    print(f"Two models of equal true quality, {trials:,} test sets of {CLASSES} classes:")
    for count in 100, VIDEOS:
        verdicts = [_trial(count, SKILL, seed) for seed in range(trials)]
        print(f"  {count:,} videos: pushed {_rate([verdict.passed for verdict in verdicts])}")
        for rows in zip(*(verdict.comparisons for verdict in verdicts), strict=True):
            gains = [(row.gain.value, row.gain.interval[0]) for row in rows if row.gain and row.gain.interval]
            higher, better = np.transpose(gains) > 0
            print(f"    {rows[0].name:<10} shown better {_rate(better)}; merely higher {_rate(higher)}")


def power(trials: int) -> None:
    print(f"A candidate that is truly better, {trials:,} test sets of {VIDEOS:,} videos:")
    for extra in 0.015, 0.03, 0.06, 0.09:
        verdicts = [_trial(VIDEOS, SKILL + extra, seed) for seed in range(trials)]
        gain = np.mean([row.gain.value for verdict in verdicts for row in verdict.comparisons[:1] if row.gain])
        strict = [_trial(VIDEOS, SKILL + extra, seed, NIGHTS) for seed in range(trials)]
        usual, spread = (_rate([verdict.passed for verdict in each]) for each in (verdicts, strict))
        print(f"  GAP {gain:+.4f} on average: pushed {usual}, and with gate.nights {NIGHTS} {spread}")


def nights(months: int) -> None:
    print(f"{NIGHTS} nights of candidates no better than the champion, {months} times over:")
    for fresh, spread in (False, 1), (True, 1), (True, NIGHTS):
        pushes = np.array([_month(month, fresh, spread) for month in range(months)])
        name = f"{'new' if fresh else 'the same'} test videos every night, gate.nights {spread}"
        print(f"  {name}: at least one push {_rate(pushes > 0)}; {pushes.mean():.2f} pushes on average")


def _month(month: int, fresh: bool, spread: int) -> int:
    champion, pushes = 0, 0
    for night in range(1, NIGHTS + 1):
        videos = Videos.draw(VIDEOS, CLASSES, seed=month * NIGHTS + night * fresh)
        ours, theirs = (_gap(videos.ranked_by(SKILL, model), videos.hashes) for model in (night, champion))
        if judge(GateConfig(replicates=REPLICATES, nights=spread), ours, theirs, None, SOUND).passed:
            champion, pushes = night, pushes + 1
    return pushes


def groups(trials: int) -> None:
    """The clips of a source share its labels and each model's scores, which is the worst case."""
    print(f"Two models of equal true quality, {trials:,} test sets of clips cut from sources:")
    for sources, most in (12, 30), (40, 30), (200, 20):
        pushed = np.zeros((trials, 2), bool)
        for seed in range(trials):
            videos, rng = Videos.draw(sources, 20, seed), np.random.default_rng(seed)
            source = np.repeat(np.arange(sources), rng.integers(most // 3, most, sources))
            ours, theirs = (Ranking.of(videos.scores(1.5, model)[source], videos.labels[source]) for model in (1, 2))
            own, shared = rng.integers(0, 2**63, len(source), np.uint64), videos.hashes[source]
            for column, (hashes, group) in enumerate([(own, None), (shared, shared)]):
                config = GateConfig(replicates=REPLICATES, seed=seed)
                verdict = judge(config, _gap(ours, hashes), _gap(theirs, hashes), None, SOUND, groups=group)
                pushed[seed, column] = verdict.passed
        print(f"  {sources} sources: pushed {_rate(pushed[:, 0])}, and with data.group_key {_rate(pushed[:, 1])}")


def _gap(ranking: Ranking, hashes: np.ndarray) -> Scores:
    """The deciding metric alone, since the others take most of the time."""
    scores = label_scores(ranking, hashes)
    return replace(scores, metrics={"gap": scores.metrics["gap"]})


def _trial(count: int, skill: float, seed: int, spread: int = 1) -> Verdict:
    videos = Videos.draw(count, CLASSES, seed)
    config = GateConfig(replicates=REPLICATES, seed=seed, nights=spread)
    return judge(config, _card(videos, skill, 1), _card(videos, SKILL, 2), None, SOUND)


def _card(videos: Videos, skill: float, model: int) -> Scores:
    slices = class_slices(videos.class_counts, vocabulary(CLASSES, VERTICALS))
    return label_scores(videos.ranked_by(skill, model), videos.hashes, slices)


def _rate(events: list[bool] | np.ndarray) -> str:
    """A share and its standard error."""
    share = float(np.mean(events))
    return f"{share:.1%} ± {(share * (1 - share) / len(events)) ** 0.5:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="the parts to run; all by default")
    parser.add_argument("--videos", type=int, default=1_112_356, help="the test set of `cost`")
    parser.add_argument("--trials", type=int, default=2000, help="the test sets of `errors`; scales the rest")
    options = parser.parse_args()
    parts = {
        "cost": lambda: cost(options.videos),
        "errors": lambda: errors(options.trials),
        "power": lambda: power(max(1, options.trials // 10)),
        "nights": lambda: nights(max(1, options.trials // 10)),
        "groups": lambda: groups(options.trials),
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part named {unknown.pop()}; choose from {', '.join(parts)}")
    for name in options.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
