"""What the gate costs on a full-size test set, and how often it is wrong.

python -m benchmarks.gate [cost] [nights] [power] [few]
"""

import argparse
import resource
import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri, softmax

from benchmarks.simulation import Videos, vocabulary
from filmgate.components.evaluate.gate import judge
from filmgate.components.evaluate.gate.terms import Soundness, Terms
from filmgate.config.data import YT8M_CLASSES
from filmgate.config.gate import GateConfig
from filmgate.data import BUCKETS
from filmgate.metrics.precision import RankedHits, best_first
from filmgate.metrics.ranking import Ranking
from filmgate.metrics.resampling import Scores
from filmgate.registry.attempts import Attempt, next_attempt
from filmgate.tasks.labels.metrics import class_slices, label_scores

SOUND = Soundness(finite=True, difference=0.0)
NIGHTS = 365
TEST_SETS = ((30, 30), (30, 6), (300, 300), (300, 30), (4000, 4000), (4000, 200))
"""Videos, and the groups that they are in."""
CHAMPIONS = 20
"""How many years of nights share one test set and its models, each with another champion and another order."""
SCREEN = 0.7
"""To save time, a later night is only put to the gate if its gain is this share of what a z-test would need."""
FIRST_SCREEN = 0.3
"""The same for the first two nights, which take most of the risk."""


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


@dataclass(frozen=True)
class Clips:
    """Test clips cut from sources. Those of one source share its labels and its scores, which is the worst case."""

    sources: Videos
    source_of_clip: np.ndarray

    @classmethod
    def draw(cls, count: int, groups: int, seed: int) -> Self:
        """So many clips of 10 classes, in groups of uneven sizes."""
        others = np.random.default_rng(seed).integers(0, groups, count - groups)
        return cls(Videos.draw(groups, 10, seed), np.r_[np.arange(groups), others])

    def gap(self, model: int) -> float:
        """A model's GAP alone, which is quick. Every model is equally good."""
        truth = (self.sources.labels[:, :, None] == np.arange(10)).any(axis=1)[self.source_of_clip].ravel()
        scores = self.sources.scores(1.5, model)[self.source_of_clip].ravel()
        order = best_first(scores)
        return float(RankedHits.of(scores[order], truth[order]).precision.mean())

    def is_pushed(self, candidate: int, champion: int, attempt: Attempt) -> bool:
        """The gate's verdict on one model against another."""
        clips = self.source_of_clip
        labels = self.sources.labels[clips]
        ours = _gap_scores(Ranking.of(self.sources.scores(1.5, candidate)[clips], labels), clips)
        theirs = _gap_scores(Ranking.of(self.sources.scores(1.5, champion)[clips], labels), clips)
        return judge(GateConfig(), ours, theirs, None, SOUND, terms=Terms(clips, attempt=lambda _: attempt)).passed


def nights(years: int) -> None:
    """Prints how often one champion is replaced within 30 and 365 nights of candidates that are no better."""
    print(f"A new candidate that is no better every night, against one champion, {years} times over:")
    for count, groups in TEST_SETS:
        attempts: list[Attempt] = []
        for _ in range(NIGHTS):
            attempts.append(next_attempt(attempts, min(groups, BUCKETS)))
        first_pushes = []
        for seed in range(max(1, years // CHAMPIONS)):
            first_pushes += _first_pushes(Clips.draw(count, groups, seed), attempts, seed)
        night, strength = np.array(first_pushes).T
        print(
            f"  {count:,} videos in {groups:,} groups: {_rate(night <= 30)} in 30 nights, {_rate(night <= NIGHTS)} in "
            f"{NIGHTS}; the weakest push had {strength.min():.2f} of a z-test's gain",
            flush=True,
        )


def _first_pushes(clips: Clips, attempts: list[Attempt], seed: int) -> list[tuple[float, float]]:
    """For each champion, the night of the first push, and its gain as a share of a z-test's. Infinite if none."""
    gaps = np.array([clips.gap(model) for model in range(NIGHTS + 1)])
    z_test_gains = -ndtri([attempt.risk for attempt in attempts]) * gaps.std() * 2**0.5
    screens = np.where(np.arange(NIGHTS) < 2, FIRST_SCREEN, SCREEN)
    rng = np.random.default_rng(seed)
    pushes = []
    for _ in range(CHAMPIONS):
        champion, *candidates = rng.permutation(NIGHTS + 1).tolist()
        strengths = (gaps[candidates] - gaps[champion]) / z_test_gains
        first = (np.inf, np.inf)
        for night in np.flatnonzero(strengths > screens):
            if clips.is_pushed(candidates[night], champion, attempts[night]):
                first = (int(night) + 1, strengths[night])
                break
        pushes.append(first)
    return pushes


def power(trials: int) -> None:
    """Prints how often a candidate that is better by about 0.01 GAP is pushed, on 4,000 videos of 200 classes."""
    pushed = []
    gains = []
    for seed in range(trials):
        videos = Videos.draw(4000, 200, seed)
        candidate = _gap_scores(videos.ranked_by(2.53, model=1), videos.hashes)
        champion = _gap_scores(videos.ranked_by(2.5, model=2), videos.hashes)
        verdict = judge(GateConfig(), candidate, champion, None, SOUND)
        pushed.append(verdict.passed)
        gains.append(verdict.gain or 0)
    print(f"GAP {np.mean(gains):+.4f} on 4,000 videos, first attempt, {trials} test sets: pushed {_rate(pushed)}")


def few(trials: int) -> None:
    """Prints how often good candidates are pushed on 30 videos of 4 classes that exclude each other."""
    print(f"30 test videos, {trials} test sets:")
    attempts: list[Attempt] = []
    for _ in range(10):
        attempts.append(next_attempt(attempts, 30))
    cases = [
        ("first attempt", 0.9, 0.5, Terms()),
        ("in 6 groups", 0.9, 0.5, Terms(np.arange(30) // 5)),
        ("second attempt", 0.9, 0.5, Terms(attempt=lambda _: attempts[1])),
        ("tenth attempt", 0.9, 0.5, Terms(attempt=lambda _: attempts[9])),
        ("ordered change", 0.9, 0.9, Terms(ordered="it was ordered")),
        ("ordered change", 0.5, 0.9, Terms(ordered="it was ordered")),
    ]
    for name, accuracy, champion_accuracy, terms in cases:
        groups = np.arange(30) if terms.groups is None else terms.groups
        pushed = []
        for seed in range(trials):
            rng = np.random.default_rng(seed)
            candidate = _gap_scores(_classifier(accuracy, 30, rng), groups)
            champion = _gap_scores(_classifier(champion_accuracy, 30, rng), groups)
            pushed.append(judge(GateConfig(), candidate, champion, None, SOUND, terms=terms).passed)
        print(f"  {accuracy:.0%} right against {champion_accuracy:.0%}, {name}: pushed {_rate(pushed)}", flush=True)


def _classifier(accuracy: float, count: int, rng: np.random.Generator) -> Ranking:
    """The ranking of so many videos of 4 classes by a calibrated model that is truly 50% or 90% right."""
    skill = {0.5: 0.84, 0.9: 2.45}[accuracy]
    labels = np.arange(count) % 4
    signal = rng.normal(size=(count, 4)) + skill * np.eye(4)[labels]
    return Ranking.of(softmax(skill * signal, axis=1), labels[:, None])


def _gap_scores(ranking: Ranking, hashes: np.ndarray) -> Scores:
    """The deciding metric alone, since the others take most of the time."""
    scores = label_scores(ranking, hashes)
    return replace(scores, metrics={"gap": scores.metrics["gap"]})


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
    parser.add_argument("--trials", type=int, default=400, help="the years of `nights`; scales the rest")
    options = parser.parse_args()
    parts = {
        "cost": lambda: cost(options.videos),
        "nights": lambda: nights(options.trials),
        "power": lambda: power(max(1, options.trials // 4)),
        "few": lambda: few(max(1, options.trials // 4)),
    }
    for name in options.parts:
        if name not in parts:
            parser.error(f"no part named {name}; choose from {', '.join(parts)}")
    for name in options.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
