"""Striped parts hold the same rows, and `stride` sampling reads few of them."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from filmgate import storage
from filmgate.config import Architecture
from filmgate.data import Feature, Layout
from filmgate.data.feed import Feed, Sampler
from filmgate.data.store import Parts, Store, Videos, write_matrix
from filmgate.data.store.arrow import is_whole_matrix, striped_places
from tests.data.store.test_cache import BLOCK_BYTES, blocks_downloaded

LENGTHS = np.array([3, 40, 41, 1, 57, 33, 64, 49], np.int32)
FIRSTS = np.cumsum(LENGTHS) - LENGTHS
MATRIX = np.arange(LENGTHS.sum(), dtype=np.float32)[:, None].repeat(3, axis=1)
VIDEOS = Videos(np.arange(8), np.zeros(8, int), np.arange(8), FIRSTS, LENGTHS, pa.array([[0]] * 8))


def store_of(root, stripes):
    """Each row holds its own number. The first block has fewer rows than there are stripes."""
    blocks = []
    for start, stop in pairwise([0, *FIRSTS[[1, 3, 6]], len(MATRIX)]):
        blocks.append(np.empty_like(MATRIX[start:stop]))
        blocks[-1][striped_places(range(start, stop), stripes)] = MATRIX[start:stop]
    uri = f"{root}/{stripes}/frames.arrow"
    assert write_matrix(uri, blocks, 3, "float32", stripes) == storage.checksum(storage.stat(uri))
    assert is_whole_matrix(uri)
    return Store(Parts(root, [str(stripes)], Layout("frame", (Feature("x", 3, False),))))


def test_a_block_starts_with_the_stripe_of_row_zero():
    # Rows 4 and 8 come first, then row 5, row 6, and rows 3 and 7.
    assert striped_places(range(3, 9), 4).tolist() == [4, 0, 2, 3, 5, 1]


@pytest.mark.parametrize("in_a_bucket", [False, True])
@pytest.mark.parametrize("sampler", [Sampler(5), Sampler(45, "run"), Sampler(5, "stride", 8), Sampler(9, "stride", 4)])
def test_both_formats_give_the_same_batches(tmp_path, root, in_a_bucket, sampler):
    stores = [store_of(root if in_a_bucket else str(tmp_path), stripes) for stripes in (1, 8)]
    plain, striped = (Feed(store, VIDEOS, sampler, 4, stride=sampler.stride) for store in stores)
    for step in range(6):
        np.testing.assert_equal(striped.batch(step), plain.batch(step))
    expected = FIRSTS[:, None] + np.minimum(np.arange(64), LENGTHS[:, None] - 1)
    np.testing.assert_equal(stores[1].whole(VIDEOS)[..., 0], expected)


def test_a_pass_downloads_one_stripe_and_eight_passes_reach_every_frame(root, proxy):
    long = VIDEOS[LENGTHS > 8]
    feed = Feed(store_of(root, 8), long, Sampler(8, "stride", 8), len(long), stride=8)
    seen = [feed.batch(0)["frames"][..., 0]]
    assert blocks_downloaded(proxy) * BLOCK_BYTES == pytest.approx(MATRIX.nbytes / 8)
    seen = np.concatenate([*seen, *(feed.batch(step)["frames"][..., 0] for step in range(1, 8))], axis=1)
    for rows, first, length in zip(seen, long.first, long.frames, strict=True):
        assert set(rows) == set(range(first, first + length))


@pytest.mark.parametrize(("frames", "stride"), [(4, 8), (10, 4), (24, 2), (30, 1)])
def test_the_stride_leaves_about_as_many_frames_as_are_asked_for(frames, stride):
    assert Sampler.of(Architecture(type="dbof", frames=frames, sampling="stride"), VIDEOS).stride == stride
