"""Small projects of arrays, and what preprocess makes of them."""

import csv
import shutil

import numpy as np

from filmgate.config import SPLITS
from filmgate.registry.ledger import record_sides
from tests.kit import cli


def array_of(video):
    return np.random.default_rng(list(video.encode())).normal(size=(3, 4))


def table_of_arrays(folder, labels, **columns):
    """Each of `columns` is a function of the id."""
    rows = [["id", "labels", *columns]]
    for video, label in labels.items():
        np.save(folder / video, array_of(video))
        rows.append([video, label, *(column(video) for column in columns.values())])
    (folder / "t.csv").write_text("\n".join(map(",".join, rows)))
    return "t.csv"


def wide_table(folder, labels):
    rows = [f"{video},{label},{number},1,2,3\n" for number, (video, label) in enumerate(labels.items(), 100)]
    (folder / "t.csv").write_text("id,labels,f0,f1,f2,f3\n" + "".join(rows))
    return "t.csv"


def class_folders(folder, labels):
    shutil.rmtree(folder / "arrays", ignore_errors=True)
    for video, label in labels.items():
        path = folder / "arrays" / label / video
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array_of(path.name))
    return "arrays"


def understood(project, record=False, **sections):
    """Each video's split and class names by its id. With `record`, the ledger takes the sides, as after a run."""
    snapshot, dataset = project.preprocess(**sections)
    reader, videos = snapshot.reader(dataset), {}
    for split in SPLITS:
        own = reader.videos(split)
        for video, labels in zip(reader.ids(own), own.labels.to_pylist(), strict=True):
            videos[video] = split, [snapshot.vocabulary.name(label) for label in labels]
    if record:
        record_sides(reader.folder, project.registry)
    return videos


def by_name(videos):
    return {video.rpartition("/")[2]: facts for video, facts in videos.items()}


def check(project, **sections):
    return cli("check", "--config", project.config_file(**sections), "--workdir", project.workdir, "--json").json


def labels_of(project, **sections):
    output = project.folder / "labels.csv"
    config = project.config_file(**sections)
    answer = cli("labels", "--config", config, "--output", output, "--workdir", project.workdir, "--json")
    with output.open(newline="") as file:
        return answer, list(csv.DictReader(file))
