"""`data.annotations` and `data.classes`, for every kind of source and task."""

from dataclasses import replace

import pytest

from filmgate.base.errors import InputError
from filmgate.config import SPLITS
from filmgate.sources.records.encode import write_shard
from tests.components.preprocess.projects import by_name, check, class_folders, labels_of, table_of_arrays, understood
from tests.kit import VIDEOS, example, write_records

pytestmark = pytest.mark.usefixtures("no_analysis")

LABELS = {f"v{number:02}": ("cat", "dog", "owl")[number % 3] for number in range(60)}


def records(folder, labels):
    names = ["cat", "dog", "owl", "night"]
    (folder / "classes.txt").write_text("\n".join(names))
    rows = [example(video, [names.index(label)], mean_rgb=[1.0, 2.0]) for video, label in labels.items()]
    return write_records(folder / "a.tfrecord", rows).name


@pytest.fixture(params=[table_of_arrays, class_folders, records])
def animals(project, request):
    project.set(data={"train": request.param(project.folder, LABELS), "num_classes": None})
    project.id_of = lambda video: f"{LABELS[video]}/{video}" if request.param is class_folders else video
    return project.set(data={"vocabulary": "classes.txt"} if request.param is records else {})


def answer(project, *rows, name="a.csv", header="id,name,present"):
    (project.folder / "answers").mkdir(exist_ok=True)
    (project.folder / "answers" / name).write_text("\n".join([header, *rows]))
    project.set(data={"annotations": "answers"})


def known(project, **sections):
    """For each video by name, whether it has each class that is known of it."""
    snapshot, dataset = project.preprocess(**sections)
    reader, names, videos = snapshot.reader(dataset), [each.name for each in snapshot.vocabulary.classes], {}
    for own in map(reader.videos, SPLITS):
        for video, labels, mask in zip(reader.ids(own), own.labels.to_pylist(), own.known(len(names)), strict=True):
            videos[video] = {name: label in labels for label, name in enumerate(names) if mask[label]}
    return by_name(videos)


def test_an_answer_wins_over_the_data_and_a_later_one_over_an_earlier(animals):
    first, second = animals.id_of("v00"), animals.id_of("v03")
    answer(animals, f"{first},cat,no", f"{first},Dog,yes", f"{second},cat,false", f"{second},owl,")
    answer(animals, f"{second},cat,TRUE", name="b.csv")
    videos = by_name(understood(animals))
    assert (videos["v00"][1], videos["v03"][1]) == (["dog"], ["cat"])


def test_a_half_checked_class_is_unknown_where_nobody_checked_it(animals):
    answer(animals, f"{animals.id_of('v00')},night,true", f"{animals.id_of('v01')},night,false")
    videos = known(animals)
    assert videos["v00"] == {"cat": True, "dog": False, "owl": False, "night": True}
    assert videos["v01"] == {"cat": False, "dog": True, "owl": False, "night": False}
    assert videos["v02"] == {"cat": False, "dog": False, "owl": True}
    assert check(animals)["exclusive"] == ["cat", "dog", "owl"]


def test_a_table_says_nothing_of_a_class_that_only_another_table_has(project):
    (project.folder / "new").mkdir()
    table_of_arrays(project.folder, LABELS | {"v00": "cat;dog"})
    table_of_arrays(project.folder / "new", {f"n{number}": ("cat;night", "dog")[number % 2] for number in range(20)})
    videos = known(project, data={"train": ["t.csv", "new/t.csv"], "num_classes": None})
    assert videos["v01"] == {"cat": False, "dog": True, "owl": False}
    assert videos["n1"] == {"cat": False, "dog": True, "night": False}


def test_one_of_some_exclusive_classes_rules_out_the_others_whatever_its_source(project):
    (project.folder / "new").mkdir()
    table_of_arrays(project.folder, LABELS)
    table_of_arrays(project.folder / "new", {f"n{number}": "fox" for number in range(20)})
    videos = known(project, data={"train": ["t.csv", "new/t.csv"], "num_classes": None})
    assert videos["n1"] == {"cat": False, "dog": False, "fox": True, "owl": False}
    assert videos["v01"] == {"cat": False, "dog": True, "fox": False, "owl": False}


def test_what_labels_writes_reads_back_as_answers(project):
    project.set(data={"train": table_of_arrays(project.folder, LABELS | {"v00": "-"}), "num_classes": None})
    before = known(project)
    labels_of(project)
    (project.folder / "labels.csv").rename(project.folder / "answers.csv")
    assert known(project, data={"annotations": "answers.csv"}) == before
    table_of_arrays(project.folder, dict.fromkeys(LABELS, ""))
    assert known(project, data={"annotations": "answers.csv"}) == before


def test_answers_add_and_remove_events(project):
    write_shard(
        project.folder / "a.tfrecord", [replace(x, fields={"goals": "1 Goal; 3 Foul"}) for x in VIDEOS.videos("v", 2)]
    )
    project.set(data={"train": "a.tfrecord", "num_classes": None}, outputs={"goals": {"type": "spotting"}})
    answer(project, "v-0,Goal,false,0.5,1.5", "v-0,Corner,true,0:02,", header="id,name,present,start,end")
    events = [(row["id"], row["name"]) for row in labels_of(project)[1] if row["present"] == "true"]
    assert events == [("v-0", "Foul"), ("v-0", "Corner"), ("v-1", "Goal"), ("v-1", "Foul")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("v00,cat,maybe,,", "a.csv, line 2: present: expected 0 or 1"),
        ("v00,,yes,,", "expected an id and a name"),
        ("v00,cat,yes,5,2", "no later than the end"),
        ("v00,cta,yes,,", "expected a class of the vocabulary, found 'cta'"),
    ],
)
def test_a_bad_answer_is_named(project, row, message):
    project.set(data={"train": records(project.folder, LABELS), "num_classes": None, "vocabulary": "classes.txt"})
    answer(project, row, header="id,name,present,start,end")
    with pytest.raises(InputError, match=message):
        project.snapshot()


def test_an_answer_about_no_video_is_pointed_out_and_a_missing_folder_is_refused(animals):
    answer(animals, "v99,cat,yes")
    assert any("that the data lacks, such as 'v99'" in notice for notice in check(animals)["notices"])
    assert "no table matches" in check(animals, data={"annotations": "elsewhere"})["error"]


def test_classes_are_renamed_merged_and_dropped(animals):
    videos = by_name(understood(animals, data={"classes": {"rename": {"Cat": "pet", "dog": "pet"}, "drop": "owl"}}))
    assert [videos[video][1] for video in ("v00", "v01", "v02")] == [["pet"], ["pet"], []]


def test_numbered_classes_keep_their_numbers_as_names_when_one_is_dropped(project):
    project.set(data={"train": records(project.folder, LABELS), "num_classes": None, "classes": {"drop": [1]}})
    assert [each.name for each in project.snapshot().vocabulary.classes] == ["0", "2"]
    assert understood(project)["v02"][1] == ["2"]


def test_the_classes_of_events_and_categories_change_too(project):
    videos = [replace(x, fields={"goals": "1 Gaol; 3 Foul", "mood": "hapy"}) for x in VIDEOS.videos("v", 60)]
    write_shard(project.folder / "a.tfrecord", videos)
    project.set(
        data={"train": "a.tfrecord", "classes": {"rename": {"Gaol": "Goal", "hapy": "happy"}, "drop": ["Foul"]}}
    )
    assert {row["name"] for row in labels_of(project, outputs={"goals": {"type": "spotting"}})[1]} == {"Goal"}
    snapshot, dataset = project.preprocess(outputs={"mood": {"type": "category"}})
    assert set(snapshot.reader(dataset).videos("train").fields["mood"]) == {"happy"}


@pytest.mark.parametrize("classes", [{"rename": {"a": "b", "b": "c"}}, {"rename": {"a": "b"}, "drop": ["b"]}])
def test_changes_in_two_steps_are_refused(project, classes):
    with pytest.raises(InputError, match="Say where a ends up"):
        project.snapshot(data={"classes": classes})
