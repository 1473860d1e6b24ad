"""The CPU time of all four metrics, as a multiple of a bare numpy.argpartition of the same scores.

python -m benchmarks.metrics
"""

import argparse
import time
from collections.abc import Callable

import numpy as np

from benchmarks.simulation import Videos
from filmgate.metrics import Ranking, video_metrics

CLASSES, TOP_K, BATCH = 3862, 20, 1024


def ratios(scores: np.ndarray, labels: np.ndarray, repeats: int) -> str:
    truth = np.zeros((len(scores), CLASSES + 1), bool)
    np.put_along_axis(truth, labels, True, axis=1)
    truth = truth[:, :CLASSES].copy()
    floats = truth.astype(np.float32)
    batches = [slice(at, at + BATCH) for at in range(0, len(scores), BATCH)]

    def bare() -> None:
        # In batches it is spared the page faults of one huge result, which makes it the harder yardstick.
        for rows in batches:
            np.argpartition(scores[rows], -TOP_K, axis=1)

    work: dict[str, Callable[[], object]] = {
        "argpartition": bare,
        "stream": lambda: Ranking.concatenate([Ranking.of(scores[at], labels[at]) for at in batches]).metrics(),
        "video_metrics": lambda: video_metrics(scores, truth),
        "with float labels": lambda: video_metrics(scores, floats),
    }
    best = dict.fromkeys(work, np.inf)
    for _ in range(repeats):
        for name, run in work.items():
            start = time.process_time()
            run()
            best[name] = min(best[name], time.process_time() - start)
    yardstick = best.pop("argpartition")
    return f"argpartition {yardstick:.3f} s; " + ", ".join(
        f"{name} {seconds / yardstick:.2f}×" for name, seconds in best.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=32_768)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    videos = Videos.draw(options.videos, CLASSES, seed=0)
    scores = np.concatenate([videos.scores(3.0, 1, start) for start in videos.batch_starts])
    print(f"{options.videos:,} videos, {CLASSES} classes, float32, the best of {options.repeats}")
    print("distinct scores:", ratios(scores, videos.labels, options.repeats))
    print("rounded to 0.01:", ratios(scores.round(2), videos.labels, options.repeats))


if __name__ == "__main__":
    main()
