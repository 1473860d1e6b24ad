"""Parts in the cloud, read through the cache."""

import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from filmgate import storage
from filmgate.base.errors import Failure
from filmgate.config.cluster import CacheConfig
from filmgate.data.layout import Feature, Layout
from filmgate.data.store.arrow import Matrix, write_matrix
from filmgate.data.store.index import Videos
from filmgate.data.store.reader import Parts, Store

# Each part has 4 blocks of 5 videos of 3 frames. A block's size is no multiple of 8, so Arrow pads it.
WIDTH, BLOCK_BYTES = 7, 105
FRAMES = np.random.default_rng(0).integers(256, size=(3, 20, 3, WIDTH), dtype=np.uint8)
ROWS = np.tile(np.arange(20), 3)
VIDEOS = Videos(np.arange(60), np.repeat(np.arange(3), 20), ROWS, 3 * ROWS, np.full(60, 3), pa.array([[0]] * 60))


def store_of(root, blocks=100):
    for name, frames in zip("abc", FRAMES, strict=True):
        write_matrix(f"{root}/{name}/frames.arrow", frames.reshape(4, -1, WIDTH), WIDTH, "uint8")
    layout = Layout("frame", (Feature("rgb", WIDTH, True),))
    return Store(Parts(root, list("abc"), layout, CacheConfig(gigabytes=(blocks + 0.5) * BLOCK_BYTES / 1e9)))


def read(store, videos):
    np.testing.assert_array_equal(store.whole(videos), FRAMES[videos.part, videos.row])


def blocks_downloaded(proxy):
    """Once all fetching ahead has ended."""
    for thread in threading.enumerate():
        if thread.name == "prefetch":
            thread.join()
    return sum(size for name, size in proxy.downloaded.items() if name.endswith(".arrow")) / BLOCK_BYTES


def test_expected_parts_are_fetched_ahead_and_once(root, proxy):
    store = store_of(root)
    store.expect([2, 0])
    assert blocks_downloaded(proxy) == 8
    read(store, VIDEOS[VIDEOS.part != 1])
    assert blocks_downloaded(proxy) == 8


def test_a_cache_smaller_than_the_window_keeps_a_fixed_share(root, proxy):
    store = store_of(root, blocks=5)
    store.expect([0, 1, 2])
    assert blocks_downloaded(proxy) == 5
    for _ in range(3):
        read(store, VIDEOS)
    assert blocks_downloaded(proxy) == 5 + 3 * 7


def test_a_cache_smaller_than_a_block_still_works(root):
    store = store_of(root, blocks=0)
    store.expect([0, 1, 2])
    read(store, VIDEOS)


def test_a_pass_in_order_downloads_each_block_once_and_stays_within_the_cache(root, proxy):
    def mapped():
        return Path("/proc/self/maps").read_text().count("filmgate-block-")

    store, before, held = store_of(root, blocks=2), mapped(), []
    for batch in store.batches(VIDEOS, 5):
        read(store, batch)
        blocks_downloaded(proxy)
        held.append(mapped() - before)
    assert blocks_downloaded(proxy) == 12
    assert max(held) <= 2


def test_a_split_is_read_without_the_rest_of_its_parts(root, proxy):
    store = store_of(root)
    for batch in store.batches(VIDEOS[VIDEOS.row >= 16], 3):
        read(store, batch)
    assert blocks_downloaded(proxy) == 3


def test_a_damaged_block_is_never_used(root):
    store, uri = store_of(root), f"{root}/a/frames.arrow"
    storage.write_bytes(uri, storage.read_bytes(uri).replace(FRAMES[0, 0].tobytes(), bytes(3 * WIDTH)))
    store.expect([0])
    with pytest.raises(Failure, match=r"frames\.arrow is damaged"):
        read(store, VIDEOS)


def test_local_parts_are_paged_in_once_while_they_are_expected(tmp_path, proxy, monkeypatch):
    store, paged, page_in = store_of(str(tmp_path)), [], Matrix.page_in
    monkeypatch.setattr(Matrix, "page_in", lambda matrix, rows: (page_in(matrix, rows), paged.append(rows)))
    for parts in ([0, 1], [0, 1], [1, 2]):
        store.expect(parts)
        blocks_downloaded(proxy)
    assert len(paged) == 3
    read(store, VIDEOS)
