"""Groups come from what the data states, and a side follows its video."""

from collections import Counter

import numpy as np
import pytest

from filmgate.components.preprocess.near_copies import near_copies
from filmgate.registry.ledger import NO_SIDE, Ledger
from tests.components.preprocess.projects import array_of, by_name, check, class_folders, table_of_arrays, understood

pytestmark = pytest.mark.usefixtures("no_analysis")

CLASSES = ("cat", "dog")


def clips(name, sources=20):
    """Each source has two clips of each class."""
    return {
        name.format(label=label, source=source, clip=2 * place + clip): label
        for source in range(sources)
        for place, label in enumerate(CLASSES)
        for clip in range(2)
    }


def sides_by_source(videos, labels):
    """The distinct sides of each run of four clips."""
    sides = [by_name(videos)[video.rpartition("/")[2]][0] for video in labels]
    return [set(sides[start : start + 4]) for start in range(0, len(sides), 4)]


@pytest.mark.parametrize(
    ("name", "origin"),
    [
        ("v_{label}_g{source:02}_c{clip:02}", "the videos' names"),
        ("{label}_{source}_{clip}", "the videos' names"),
        ("film{source}_{clip:06}_000020", "the videos' names"),
        ("match {source} - part {clip}", "the videos' names"),
        ("camera {source}/shot{source}x{clip}", "the folders inside each class"),
    ],
)
def test_names_and_inner_folders_give_the_groups(project, name, origin):
    labels = clips(name)
    project.set(data={"train": class_folders(project.folder, labels), "num_classes": None})
    assert (check(project)["groups"], check(project)["grouped_by"]) == (20, origin)
    assert {len(sides) for sides in sides_by_source(understood(project), labels)} == {1}


@pytest.mark.parametrize("column", ["Source", "group", "camera", "subject"])
def test_a_usual_column_gives_the_groups(project, column):
    labels = clips("s{source}x{clip}")
    table = table_of_arrays(project.folder, labels, **{column: lambda video: video.partition("x")[0]})
    project.set(data={"train": table, "num_classes": None})
    assert check(project)["groups"] == 20
    assert {len(sides) for sides in sides_by_source(understood(project), labels)} == {1}


def test_group_key_folder_is_the_source_without_the_class(project):
    labels = clips("camera {source}/shot{source}x{clip}", sources=8)
    project.set(data={"train": class_folders(project.folder, labels), "num_classes": None})
    assert check(project, data={"group_key": "folder"})["groups"] == 8


def test_too_few_sources_and_numbers_that_are_classes_make_no_groups(project):
    project.set(
        data={"train": class_folders(project.folder, clips("c{source}/{source}x{clip}", 8)), "num_classes": None}
    )
    checked = check(project)
    assert checked["groups"] == 0
    assert any("8 sources, too few to hold any out" in notice for notice in checked["notices"])
    class_folders(project.folder, {f"clip_{label}_{number}": f"k{label}" for label in range(12) for number in range(6)})
    assert check(project)["groups"] == 0


def test_groups_that_span_the_users_own_splits_do_not_empty_the_training(project):
    (project.folder / "test").mkdir()
    for folder, name in ((project.folder, "s{source}x{clip}"), (project.folder / "test", "s{source}x9{clip}")):
        table_of_arrays(folder, clips(name), camera=lambda video: video.partition("x")[0])
    checked = check(project, data={"train": "t.csv", "test": "test/t.csv", "num_classes": None})
    assert (checked["groups"], checked["splits"]["test"]) == (0, 80)
    assert any("share a source with the held-out files" in notice for notice in checked["notices"])


@pytest.mark.parametrize(("sources", "tested"), [(10, 5), (14, 6)])
def test_a_few_groups_are_dealt_so_that_the_gate_has_enough(project, sources, tested):
    labels = clips("{label}_{source}_{clip}", sources)
    project.set(data={"train": class_folders(project.folder, labels), "num_classes": None})
    counts = Counter(side for (side,) in sides_by_source(understood(project), labels))
    assert counts["test"] >= tested
    assert counts["train"] >= 3
    assert counts["validate"] >= 1


def test_a_video_keeps_its_side_by_its_content_its_id_or_its_group(project):
    labels = clips("camera {source}/shot{source}x{clip}")
    project.set(data={"train": class_folders(project.folder, labels), "num_classes": None})
    before = {video: side for video, (side, _) in by_name(understood(project, record=True)).items()}

    # Every folder gets another name, so only the contents are as they were.
    renamed = {video.replace("camera", "cam"): CLASSES[label == "cat"] for video, label in labels.items()}
    class_folders(project.folder, renamed)
    assert {video: side for video, (side, _) in by_name(understood(project, record=True)).items()} == before

    for path in project.folder.glob("arrays/*/*/*.npy"):
        np.save(path, array_of(path.stem) + 1)
    for source in range(20):
        np.save(project.folder / f"arrays/cat/cam {source}/new{source}", array_of(f"new{source}"))
    after = by_name(understood(project, data={"test_fraction": 0.6}))
    assert {video: after[video][0] for video in before} == before
    assert [after[f"new{source}"][0] for source in range(20)] == [before[f"shot{source}x0"] for source in range(20)]


def test_a_group_that_gains_a_trained_video_is_tested_no_more(project):
    labels = clips("camera {source}/shot{source}x{clip}")
    project.set(data={"train": class_folders(project.folder, labels), "num_classes": None})
    videos = understood(project, record=True)
    trained, tested = (next(video for video, facts in videos.items() if facts[0] == side) for side in ("train", "test"))
    folder = tested.rpartition("/")[0]
    (project.folder / f"arrays/{trained}.npy").rename(project.folder / f"arrays/{folder}/moved.npy")
    after = understood(project)
    assert (after[f"{folder}/moved"][0], after[tested][0]) == ("train", "train")


def test_recording_a_dataset_does_not_make_it_again(project):
    project.set(data={"train": class_folders(project.folder, clips("{label}_{source}_{clip}")), "num_classes": None})
    first = project.preprocess()[1].fingerprint
    understood(project, record=True)
    assert project.preprocess()[1].fingerprint == first


def test_a_key_that_was_on_two_sides_keeps_the_lower(tmp_path):
    def ledger(sides):
        return Ledger(np.uint64(list(sides)), np.int8(list(sides.values())))

    ledger({1: 2, 2**64 - 1: 0}).with_added(ledger({1: 0, 5: 1, 2**64 - 1: 2})).save(str(tmp_path))
    assert Ledger.in_folder(str(tmp_path)).sides_of(np.uint64([1, 5, 2**64 - 1, 7])).tolist() == [0, 1, 0, NO_SIDE]


def test_a_near_copy_stands_out_even_among_the_clips_of_a_fixed_camera():
    rng = np.random.default_rng(0)
    varied, fixed = rng.normal(size=(50, 128)), 5 + 0.01 * rng.normal(size=(50, 128))
    copies = [varied[3] + 0.1 * rng.normal(size=128), fixed[7] + 0.001 * rng.normal(size=128)]
    pictures, lengths = np.concatenate([varied, fixed, copies, [varied[9]]]), [*[5.0] * 101, 5.04, 9.0]
    firsts, seconds = near_copies(np.column_stack([pictures, lengths]), np.arange(103))
    assert set(zip(firsts.tolist(), seconds.tolist(), strict=True)) == {(3, 100), (100, 3), (57, 101), (101, 57)}
