"""The CPU time of all four metrics, as a multiple of a bare numpy.argpartition of the same scores.

python -m benchmarks.metrics
"""

import argparse
import time
from collections.abc import Callable

import numpy as np

from benchmarks.simulation import Videos
from filmgate.metrics import Ranking, video_metrics

CLASSES = 3862
TOP_K = 20
BATCH = 1024


def ratios(scores: np.ndarray, labels: np.ndarray, repeats: int) -> str:
    """A line with argpartition's best time, and each way of computing the metrics as a multiple of it.

    `scores` is [videos, CLASSES]. `labels` is [videos, most labels] of class ids, padded with -1.
    """
    truth = np.zeros((len(scores), CLASSES + 1), bool)  # the padding lands in the extra last column
    np.put_along_axis(truth, labels, True, axis=1)
    truth = truth[:, :CLASSES].copy()
    float_truth = truth.astype(np.float32)
    batches = [slice(start, start + BATCH) for start in range(0, len(scores), BATCH)]

    def argpartition() -> None:
        # In batches it is spared the page faults of one huge result, which makes it harder to match.
        for rows in batches:
            np.argpartition(scores[rows], -TOP_K, axis=1)

    def stream() -> None:
        rankings = [Ranking.of(scores[rows], labels[rows]) for rows in batches]
        Ranking.concatenate(rankings).metrics()

    methods: dict[str, Callable[[], object]] = {
        "argpartition": argpartition,
        "stream": stream,
        "video_metrics": lambda: video_metrics(scores, truth),
        "with float labels": lambda: video_metrics(scores, float_truth),
    }
    best_seconds = dict.fromkeys(methods, np.inf)
    for _ in range(repeats):
        for name, method in methods.items():
            started = time.process_time()
            method()
            best_seconds[name] = min(best_seconds[name], time.process_time() - started)
    reference = best_seconds.pop("argpartition")
    multiples = ", ".join(f"{name} {seconds / reference:.2f}×" for name, seconds in best_seconds.items())
    return f"argpartition {reference:.3f} s; {multiples}"


def main() -> None:
    """Prints the ratios for distinct scores, and for scores with many ties."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=32_768)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    videos = Videos.draw(options.videos, CLASSES, seed=0)
    scores = np.concatenate([videos.scores(3.0, model=1, start=start) for start in videos.batch_starts])
    print(f"{options.videos:,} videos, {CLASSES} classes, float32, the best of {options.repeats}")
    print("distinct scores:", ratios(scores, videos.labels, options.repeats))
    print("rounded to 0.01:", ratios(scores.round(2), videos.labels, options.repeats))


if __name__ == "__main__":
    main()
