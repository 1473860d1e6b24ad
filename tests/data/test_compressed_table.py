import pyarrow as pa

from filmgate.data.annotations import Annotation
from filmgate.data.catalogue import WHOLE, Entry
from filmgate.data.compressed_table import OPEN_TABLES
from filmgate.data.listing import Listing
from filmgate.storage.backend import File


def entries(shard):
    files = {WHOLE: File("/data/all.h5", 1 << 30, "1")}
    return [Entry(row, f"v{shard}-{row}", files, f"v{row}", annotations=[Annotation("cat")]) for row in range(1000)]


def test_only_the_last_few_listings_stay_expanded():
    listings = [Listing.of(entries(shard)) for shard in range(3 * OPEN_TABLES)]
    first = listings[0].catalogue
    assert listings[0].catalogue is first
    assert [listing.catalogue["id"][7].as_py() for listing in listings[1:]] == [f"v{n}-7" for n in range(1, 12)]
    assert listings[0].catalogue is not first
    assert listings[0].catalogue.equals(first)


def test_other_annotations_leave_the_first_listing_as_it_was():
    listing = Listing.of(entries(0))
    other = listing.with_annotations(listing.annotations.filter(pa.array([True] + [False] * 999)))
    assert (listing.label_counts(), other.label_counts()) == ({"cat": 1000}, {"cat": 1})
    assert [entry.id for entry in other.entries()] == [entry.id for entry in entries(0)]
