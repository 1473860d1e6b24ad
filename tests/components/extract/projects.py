"""Projects of tiny clips, whose class is their colour."""

import csv

from tests.encoders.clips import coloured, write_clip
from tests.kit import Project

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue sky": (40, 40, 200)}
QUICK = {"epochs": 8, "learning_rate": 0.03, "batch_size": 8, "mode": "graph"}


def clip(path, colour, seed):
    return write_clip(path, coloured(COLOURS[colour], 4, seed, 32, 32), rate=2)


def project_of(folder, encoder, train="clips", **data):
    project = Project(folder)
    project.settings = {"data": {"train": str(train), **data}, "extract": {"encoder": encoder}, "train": QUICK}
    return project


def rows(path, delimiter=","):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))
