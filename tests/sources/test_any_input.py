"""Whatever a file holds, a reader gives a result or a refusal."""

import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filmgate.base.errors import InputError
from filmgate.config import load_config
from filmgate.data.fields import value_fields
from filmgate.sources.class_choice import with_classes
from filmgate.sources.class_lists import read_class_list
from filmgate.sources.finding import project_shards
from filmgate.sources.reading import distinct_entries

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
HEADERS = ["id", "labels", "file", "video", "type", "start", "end", "cost", "moments", "f0", "Index", "Name", ""]
WORDS = [
    "a",
    "a.npy",
    "a.h5:x",
    "1",
    "-1",
    "2.5",
    "1,5",
    "1e999",
    "9" * 30,
    "cat",
    "cat 1.5 2",
    "1:20 goal",
    "Total",
    "nan",
]
cells = st.lists(st.sampled_from([*WORDS, *" ,;|\"\n\r\t[]'\0/", "..", "²"]) | st.text(max_size=3), max_size=4).map(
    "".join
)


@st.composite
def tables(draw):
    header, separator = draw(st.lists(st.sampled_from(HEADERS), min_size=1, max_size=5)), draw(st.sampled_from(",;\t"))
    row = st.lists(st.sampled_from(WORDS) | cells, min_size=len(header), max_size=len(header))
    return "\n".join(map(separator.join, [header, *draw(st.lists(row, max_size=4))]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    np.save((folder := tmp_path_factory.mktemp("any")) / "a.npy", np.ones((3, 4)))
    return folder


def settles(read, *arguments, **options):
    try:
        return read(*arguments, **options) is not None
    except InputError as refusal:
        return bool(str(refusal))


def videos(table, **sections):
    config = load_config(json.dumps({"data": {"train": str(table)}, **sections}))
    shards, _ = with_classes(project_shards(config), config)
    return list(distinct_entries(shards, config.data.records, inputs=value_fields(config)))


USES = [
    {},
    {"inputs": {"cost": {"type": "numerical"}}},
    {"outputs": {"moments": {"type": "spotting"}}},
    {"train": {"segment_epochs": 1}},
]


@quick
@given(tables(), st.sampled_from(USES))
def test_a_table(folder, text, sections):
    (folder / "t.csv").write_text(text)
    assert settles(videos, folder / "t.csv", **sections)


@quick
@given(st.lists(cells, min_size=1, max_size=4), st.sampled_from(USES))
def test_label_cells(folder, labels, sections):
    (folder / "t.csv").write_text("id,labels\n" + "".join('a,"{}"\n'.format(x.replace('"', '""')) for x in labels))
    assert settles(videos, folder / "t.csv", **sections)


@quick
@given(tables() | st.lists(cells, max_size=5).map("\n".join), st.sampled_from(["c.csv", "c.txt", "c.json"]))
def test_a_class_list(folder, text, name):
    (folder / name).write_text(text)
    assert settles(read_class_list, str(folder / name))


@quick
@given(
    st.lists(st.integers(0, 3), max_size=4),
    st.sampled_from(["f2", ">f8", "u1", "i8", "?", "c8", "U2", "M8[s]"]),
    st.sampled_from([(np.save, "npy"), (np.savez, "npz")]),
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=2),
)
def test_an_array(folder, shape, dtype, kind, flips):
    kind[0](stream := io.BytesIO(), np.ones(shape, dtype))
    data = bytearray(stream.getvalue())
    for place, value in flips:
        data[place % len(data)] = value
    (folder / f"x.{kind[1]}").write_bytes(data)
    assert settles(videos, folder / f"x.{kind[1]}")
