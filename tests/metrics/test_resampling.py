import numpy as np
import pytest

from benchmarks.simulation import Videos
from filmgate.data.video import BUCKETS, bucket_of
from filmgate.data.vocabulary import Entity, Vocabulary
from filmgate.metrics import Ranking
from filmgate.metrics.bucketed import Mean
from filmgate.metrics.resampling import Resampler
from filmgate.tasks.labels.metrics import Slice, class_slices, label_scores


@pytest.mark.parametrize(("videos", "decimals", "tolerance"), [(100, 1, 1e-9), (100, 7, 1e-9), (3000, 7, 5e-3)])
def test_bucket_weights_equal_repeating_the_videos(videos, decimals, tolerance):
    test = Videos.draw(videos, 60, seed=1)
    scores = test.scores(2.5, 1).round(decimals)
    card = label_scores(Ranking.of(scores, test.labels), test.hashes)
    weights = np.random.default_rng(0).integers(0, 3, (4, BUCKETS))
    resampled = {name: metric.resample(weights.astype(np.float32)) for name, metric in card.metrics.items()}
    for at, counts in enumerate(weights):
        rows = np.repeat(np.arange(videos), counts[bucket_of(test.hashes)])
        expected = Ranking.of(scores[rows], test.labels[rows]).metrics()
        assert {name: each[at] for name, each in resampled.items()} == pytest.approx(expected, abs=tolerance)


def test_a_mean_gets_the_textbook_interval_on_a_narrow_range_of_hashes():
    rng = np.random.default_rng(0)
    values, hashes = rng.normal(size=10_000), rng.integers(2**64 - 2**40, 2**64, 10_000, np.uint64)
    estimate = Resampler(2000, seed=0).estimate(Mean(values, bucket_of(hashes)), len(values))
    assert estimate.interval[1] - estimate.value == pytest.approx(1.645 / 100, rel=0.1)


def test_equal_models_seldom_seem_to_differ():
    resampler, trials = Resampler(100, seed=0), 150
    scaled = {"gap": [], "map": []}
    for seed in range(trials):
        test = Videos.draw(150, 100, seed)
        ours, theirs = (label_scores(test.ranked_by(2.5, model), test.hashes).metrics for model in (1, 2))
        for name, gains in scaled.items():
            gain = resampler.compare(ours[name], theirs[name], 150)[2]
            gains.append(gain.value / (gain.interval[1] - gain.value))
    # An honest 95% margin is 1.645 standard deviations of the gain.
    assert {name: np.std(gains) for name, gains in scaled.items()} == pytest.approx(
        dict.fromkeys(scaled, 1 / 1.645), rel=0.2
    )


def test_a_slice_is_gap_over_its_own_classes():
    scores = np.array([[0.9, 0.6, 0.3], [0.5, 0.8, 0.7], [0.4, 0.35, 0.25]])
    ranking = Ranking.of(scores, np.array([[0, -1], [2, -1], [1, 2]]))
    (result,) = label_scores(ranking, np.arange(3), [Slice("rare", (1, 2))]).slices
    assert result.videos == 2
    assert result.metric.value == pytest.approx((1 / 2 + 2 / 4 + 3 / 6) / 3)


def test_slices_split_the_labels_in_thirds_and_follow_the_verticals():
    verticals = [("Sport", "Games"), ("sport",), (), (), (), ()]
    vocabulary = Vocabulary(classes=tuple(Entity(verticals=each) for each in verticals))
    assert class_slices([5, 30, 15, 0, 25, 15], vocabulary) == [
        Slice("Head classes", (1,)),
        Slice("Middle classes", (2, 4)),
        Slice("Tail classes", (0, 3, 5)),
        Slice("Games", (0,)),
        Slice("Sport", (0, 1)),
    ]
