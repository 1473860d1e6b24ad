"""A small team's month: each night ends as they would expect, and nobody promotes anything."""

import io
from zipfile import ZipFile, is_zipfile

import numpy as np
import pytest

import filmgate
from filmgate import storage
from filmgate.registry import Registry
from tests.kit import Project, cli, direction

pytestmark = pytest.mark.slow

CLASSES = ("fght", "brawl", "walk", "run")
VIDEOS = 200
PRIVATE = ["alice-4", "alice-5", "alice-6", "alice-7", "alice-8", "alice-9", "alice-10", "alice-11"]


def name_of(number):
    return f"alice-{number}" if f"alice-{number}" in PRIVATE else f"clip-{number}"


def is_night(number):
    return number // 4 % 2 == 1


class Team(Project):
    """Keeps its arrays in class folders under `root`, with the work folder beside them."""

    def __init__(self, folder, root):
        super().__init__(folder)
        self.root, self.workdir, self.registry = root, f"{root}/work", f"{root}/work/registry"
        self.settings = {"data": {"train": f"{root}/clips"}, "train": {"mode": "graph"}, "model": {"hidden": 16}}
        self.folders = {}

    def put(self, number, label):
        look = direction(CLASSES[number % 4]) + 1.5 * is_night(number) * direction("night")
        np.save(data := io.BytesIO(), (look + np.random.default_rng(number).normal(size=24)).astype(np.float32))
        if number in self.folders:
            storage.remove(f"{self.root}/clips/{self.id_of(number)}.npy")
        self.folders[number] = label
        storage.write_bytes(f"{self.root}/clips/{self.id_of(number)}.npy", data.getvalue())

    def id_of(self, number):
        return f"{self.folders[number]}/{name_of(number)}"

    def tested(self):
        snapshot, dataset = self.preprocess()
        reader = snapshot.reader(dataset)
        return {video.rpartition("/")[2] for video in reader.ids(reader.videos("test"))}

    def tags(self):
        """The champion's tags of each video, by its number."""
        tagged = filmgate.load(self.registry).tag(f"{self.root}/clips")
        return {int(video["id"].rpartition("-")[2]): {tag["name"] for tag in video["tags"]} for video in tagged}


def files_that_hold(folder, text):
    found = []
    for file in storage.walk(folder):
        data = storage.read_bytes(file.uri)
        if is_zipfile(io.BytesIO(data)):
            archive = ZipFile(io.BytesIO(data))
            data += b"".join(map(archive.read, archive.namelist()))
        found += [file.uri] if text.encode() in data or text in file.uri else []
    return found


@pytest.mark.parametrize("place", ["a disk", pytest.param("a bucket", marks=pytest.mark.long)])
def test_a_month_of_changing_labels(tmp_path, root, place):
    team = Team(tmp_path, str(tmp_path) if place == "a disk" else root)
    registry = Registry(team.registry)
    # Most walking was filed as running.
    for number in range(VIDEOS):
        team.put(number, "run" if number % 4 == 2 and number % 20 != 2 else CLASSES[number % 4])
    assert team.run().status == "pushed"
    tested = team.tested()

    for number in range(2, VIDEOS, 4):
        team.put(number, "walk")
    assert team.run().status == "pushed"
    assert team.tested() == tested

    for number in range(0, VIDEOS, 4):
        team.put(number, "fight")
    lost = team.run()
    assert lost.status == "rejected"
    assert "rename: {fght: fight}" in lost.verdict.reason
    assert team.set(data={"classes": {"rename": {"fght": "fight"}}}).run().status == "pushed"
    assert filmgate.load(team.registry).classes == ["brawl", "fight", "run", "walk"]

    assert team.set(data={"classes": {"rename": {"brawl": "fight"}}}).run().status == "pushed"
    assert filmgate.load(team.registry).classes == ["fight", "run", "walk"]

    rows = [f"{team.id_of(number)},night,{is_night(number)}" for number in range(VIDEOS // 2)]
    storage.write_bytes(f"{team.root}/answers/night.csv", "\n".join(["id,name,present", *rows]).encode())
    assert team.set(data={"annotations": f"{team.root}/answers"}).run().status == "pushed"
    tags = team.tags()
    unchecked = range(VIDEOS // 2, VIDEOS)
    assert np.mean([("night" in tags[number]) == is_night(number) for number in unchecked]) > 0.9
    assert max(len(names - {"night"}) for names in tags.values()) == 1

    assert files_that_hold(team.workdir, "alice")
    private = [team.id_of(number) for number in range(VIDEOS) if name_of(number) in PRIVATE]
    options = ["--config", team.config_file(), "--workdir", team.workdir, "--yes", "--json"]
    forgot = cli("forget", *private, *options).json
    assert (forgot["champion"], len(forgot["models"])) == (5, 4)
    assert (files_that_hold(team.workdir, "alice"), registry.published()) == ([], [5])

    last = team.run()
    assert (last.status, sum(last.videos.values())) == ("pushed", VIDEOS - len(PRIVATE))
    assert (files_that_hold(team.workdir, "alice"), registry.published()) == ([], [6])
    assert storage.names(registry.path("models")) == [last.model]
    assert len(files_that_hold(f"{team.root}/clips", "alice")) == len(PRIVATE)
    assert team.snapshot().unchanged


def test_a_change_that_is_undone_is_undone_in_service_too(tmp_path):
    team = Team(tmp_path, str(tmp_path))
    registry = Registry(team.registry)

    def file_under(classes):
        for number in range(VIDEOS):
            team.put(number, classes[number % 4])

    file_under(CLASSES)
    first = team.run().model
    file_under(CLASSES[::-1])
    assert team.run().status == "pushed"
    file_under(CLASSES)
    assert not team.snapshot().unchanged
    assert (team.run().status, registry.champion().model) == ("pushed", first)
    assert team.snapshot().unchanged

    assert team.run(tags={"precision": 0.9}).status == "pushed"
    assert not team.snapshot().unchanged
    assert (team.run().status, registry.champion().model) == ("pushed", first)
    assert team.snapshot().unchanged
