import numpy as np
import pyarrow as pa
import pytest

from filmgate.data.feed import WINDOW_PARTS, Feed, Sampler, prefetched, with_fields
from filmgate.data.fields import Fields
from filmgate.data.store.index import Videos
from filmgate.hardware.cluster import Cluster


class Positions:
    """Stands in for a store: a frame's one value is its position in its video."""

    def view(self, videos):
        return videos

    def expect(self, parts, rows):
        pass

    def gather(self, videos, positions):
        return positions[..., None]


def videos_in(*sizes, frames=10):
    count = sum(sizes)
    numbers = np.arange(count)
    labels = pa.array([[number] for number in numbers])
    return Videos(numbers, np.repeat(np.arange(len(sizes)), sizes), numbers, numbers, np.full(count, frames), labels)


def feed(videos, batch_size, index=0, workers=1, seed=0):
    sampler = with_fields(Sampler(3), Fields(), [lambda batch: {"labels": batch.label_ids()}])
    return Feed(Positions(), videos, sampler, batch_size, seed, Cluster(("address",) * workers, index))


def seen(source, steps):
    return [int(label) for step in steps for label in source.batch(step)["labels"][:, 0]]


@pytest.mark.parametrize(("sizes", "workers"), [((50, 7, 3), 1), ((50, 7, 3), 2), ((60,), 3)])
def test_a_pass_shows_each_video_once_however_the_files_fall(sizes, workers):
    feeds = [feed(videos_in(*sizes), 12, index, workers) for index in range(workers)]
    first, second = ([video for each in feeds for video in seen(each, steps)] for steps in (range(5), range(5, 10)))
    assert sorted(first) == sorted(second) == list(range(60))
    assert first != second


def test_a_batch_depends_on_the_step_alone():
    videos = videos_in(20, 20)
    in_order = [feed(videos, 8).batch(step) for step in range(12)]
    threaded = list(prefetched(feed(videos, 8).batch, range(7, 12), threads=3))
    np.testing.assert_equal(threaded, in_order[7:])
    assert seen(feed(videos, 8, seed=1), range(3)) != seen(feed(videos, 8), range(3))


def test_a_batch_touches_few_parts():
    source = feed(videos_in(*[20] * 100), 64)
    touched = [len(set(source.videos(step).part)) for step in range(31)]
    assert WINDOW_PARTS / 2 < np.median(touched) <= max(touched) <= 2 * WINDOW_PARTS


def test_samplers_reach_every_frame_and_no_other():
    rng, long, short = np.random.default_rng(0), videos_in(500, frames=310), videos_in(2, frames=2)
    assert np.unique(Sampler(30)(Positions(), long, rng)["frames"]).tolist() == list(range(310))
    runs = Sampler(300, "run")(Positions(), long, rng)["frames"][..., 0]
    assert (np.diff(runs) == 1).all()
    assert (runs.min(), runs.max()) == (0, 309)
    padded = Sampler(4, "run")(Positions(), short, rng)
    assert (padded["frames"][0, :, 0].tolist(), padded["lengths"].tolist()) == ([0, 1, 1, 1], [2, 2])
