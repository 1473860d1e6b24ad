"""A project that is moved or copied works, and names only its new place."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.components.notify import stage as notify
from filmgate.registry import Registry
from filmgate.runs.journal import Journal
from filmgate.runs.summary import RunSummary
from tests.kit import Project, cli
from tests.registry.fakes import candidate, judged


def downgrade(path, format_number, without):
    stored = json.loads(path.read_text())
    stored.pop(without, None)
    path.write_text(json.dumps(stored | {"format": format_number}))


def rejected_once(folder, registry, outcome_format):
    """A project with a champion, a rejected candidate, a quiet night and a failed one."""
    project = Project(folder).with_data(shards=1, videos=1, test=1).set(registry=registry)
    judged(project.workdir, str(folder / registry), candidate(project.workdir, 0), "first")()
    snapshot = project.snapshot()
    cli("registry", "hold", "--registry", snapshot.registry)  # its verdict gives a command that names the registry
    judged(project.workdir, snapshot.registry, candidate(project.workdir, 1), snapshot.key)()
    Journal(project.workdir, "quiet").keep("snapshot", project.snapshot())
    failed = Journal(project.workdir, "failed")
    failed.keep("snapshot", snapshot)
    with pytest.raises(SystemExit), failed.step("preprocess"):
        raise InputError(f"Bad records in {folder}/train/a.tfrecord")
    if outcome_format < 3:
        for path in Path(snapshot.registry).glob("outcomes/*"):
            downgrade(path, outcome_format, without="registry")
        downgrade(Path(failed.folder, "preprocess-failure.json"), 1, without="workdir")
    return project


@pytest.mark.parametrize("outcome_format", [2, 3])
@pytest.mark.parametrize("registry", ["work/registry", "store/models"])
@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_project_names_only_its_new_place(tmp_path, relocate, registry, outcome_format):
    old = rejected_once(tmp_path / "the former's place", registry, outcome_format)
    project = Project(relocate(old.folder, tmp_path / "new place")).set(**old.settings)
    location = str(project.folder / registry)
    model = candidate(project.workdir, 1)

    summary = RunSummary.of(project.snapshot())
    assert (summary.status, summary.model) == ("unchanged", model.folder)
    assert f"release --registry {shlex.quote(location)}`" in summary.reason

    status = cli("status", "--registry", location, "--json")
    assert sorted(run["status"] for run in status.json["runs"]) == ["failed", "pushed", "rejected", "unchanged"]
    assert f"{project.folder}/train/a.tfrecord" in status.stdout
    assert "former" not in status.stdout + summary.model_dump_json()

    shutil.rmtree(old.folder, ignore_errors=True)
    promoted = cli("registry", "promote", "--registry", location, "--model", model.card.fingerprint, "--reason", "x")
    assert promoted.status == 0


def test_a_project_is_found_again_in_a_bucket(tmp_path, root):
    project = rejected_once(tmp_path, "store/models", 3)
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        storage.write_bytes(f"{root}/{path.relative_to(tmp_path)}", path.read_bytes())
    outcome = Registry(f"{root}/store/models").outcome(project.snapshot().key)
    assert outcome.candidate == f"{root}/work/models/{outcome.model}"


@pytest.mark.parametrize("outcome_format", [2, 3])
def test_a_registry_that_is_copied_alone_still_knows_its_work_folder(tmp_path, outcome_format):
    project = rejected_once(tmp_path / "project", "work/registry", outcome_format)
    copy = shutil.copytree(project.registry, tmp_path / "copy")
    assert Registry(str(copy)).outcome(project.snapshot().key).candidate == candidate(project.workdir, 1).folder


def test_an_earlier_releases_report_loses_its_paths_and_its_beam_options(tmp_path):
    project = rejected_once(tmp_path / "a & b", "work/registry", 2)
    folder = f"{tmp_path}/a &amp; b"
    report = Path(Registry(project.registry).report("first"))
    report.write_text(
        f"Use `filmgate registry promote --registry &#39;{folder}/work/registry&#39; --model 1 --reason x`.\n"
        f"data:\n  train:\n  - {folder}/train\npreprocess:\n  beam:\n  - --key=hush\n  analysis_videos: 9\n"
    )
    notify.step(project.config_file(), project.workdir, "", "quiet")
    assert report.read_text() == (
        "Use `filmgate registry promote --registry REGISTRY --model 1 --reason x`.\n"
        "data:\n  train:\n  - train\npreprocess:\n  analysis_videos: 9\n"
    )
