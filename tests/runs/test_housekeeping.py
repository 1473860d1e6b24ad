"""`filmgate clean`."""

import json
import os
import time
from pathlib import Path

import pytest

from filmgate.registry import Verdict
from filmgate.runs.journal import Journal
from filmgate.runs.manifests import Evaluation
from tests.components.evaluate.test_report import TRAINING
from tests.kit import VIDEOS, cli

DAY = 24 * 3600


def record(project, run, snapshot, dataset=None):
    journal = Journal(project.workdir, run)
    for step, manifest in {"snapshot": snapshot, "preprocess": dataset}.items():
        if manifest:
            with journal.step(step) as publish:
                publish(manifest)


def pass_days(project, days):
    for path in Path(project.workdir).rglob("*"):
        os.utime(path, (time.time(), path.stat().st_mtime - days * DAY))


def write(project, name):
    path = Path(project.workdir, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("x")
    return path


def names(project, kind):
    return {path.name for path in Path(project.workdir, kind).iterdir()}


def clean(project, *options):
    return cli("clean", "--workdir", project.workdir, "--json", *options)


def test_what_recent_runs_rely_on_is_kept_however_old(project):
    first, old = project.with_data(videos=30, test=30).preprocess()
    record(project, "first", first, old)
    VIDEOS.write(project.folder / "train", "train", 1, 40)
    second, current = project.preprocess()
    record(project, "second", second, current)
    pass_days(project, 30)
    record(project, "quiet", second.model_copy(update={"unchanged": True}))

    everything = set(Path(project.workdir).rglob("*"))
    planned = clean(project, "--dry-run").json
    assert set(Path(project.workdir).rglob("*")) == everything
    assert clean(project, "--days", 31).json["removed"] == []
    assert clean(project).json == planned | {"dry_run": False}
    assert names(project, "parts") == set(current.parts) != set(old.parts)
    assert (names(project, "datasets"), names(project, "runs")) == ({current.fingerprint}, {"second", "quiet"})

    # A run that has only just begun has no dataset to name its parts.
    pass_days(project, 30)
    record(project, "begun", project.snapshot(data={"validate_fraction": 0.3}))
    clean(project)
    assert (names(project, "parts"), names(project, "datasets")) == (set(current.parts), set())


def test_abandoned_drafts_go_and_those_being_written_stay(project):
    part = f"parts/{'a' * 20}"
    abandoned = [write(project, name) for name in (f"{part}/.draft-1-frames.arrow", "models/.draft-2-m/export/x")]
    pass_days(project, 2)
    live = [write(project, name) for name in (f"{part}/manifest.json", f"{part}/.draft-3-facts.arrow")]
    clean(project)
    assert [path.exists() for path in abandoned + live] == [False, False, True, True]


@pytest.mark.parametrize("registry", ["registry", "models"])
def test_neither_the_registry_nor_a_users_files_are_touched(project, registry):
    record(project, "first", project.with_data(videos=1, test=1).snapshot(registry=f"work/{registry}"))
    theirs = [f"{registry}/{name}" for name in ("versions/1.json", f"models/{'a' * 20}/seen.npy", ".draft-1-x")]
    kept = [write(project, name) for name in (*theirs, "notes.txt", "datasets/mine/a", "runs/mine/a", "logs/my.log")]
    stale = [write(project, name) for name in (f"training/{'b' * 20}/job.json", "logs/run-1.log")]
    pass_days(project, 30)
    assert clean(project, "--days", 0).status == 0
    assert all(path.exists() for path in kept)
    assert not any(path.exists() for path in stale)
    assert "is a registry" in cli("clean", "--workdir", f"{project.workdir}/{registry}", "--json").json["error"]


def test_features_checkpoints_and_studies_stay_however_old_and_are_reported(project):
    costly = [
        write(project, f"features/{'a' * 20}/1-2.npz"),
        write(project, f"training/{'b' * 20}/checkpoints/batch-32/step-9.npz"),
        write(project, f"training/{'c' * 20}/manifest.json"),
        write(project, f"studies/{'d' * 20}.log"),
    ]
    cheap = [write(project, f"features/{'a' * 20}/.draft-1-3-4.npz"), write(project, f"parts/{'e' * 20}/frames.arrow")]
    pass_days(project, 400)

    text = cli("clean", "--workdir", project.workdir, "--dry-run").stdout
    answer = clean(project, "--days", 0).json

    assert [path for path in costly + cheap if path.exists()] == costly
    assert [tuple(each.values()) for each in sorted(answer["kept"], key=lambda each: each["reason"])] == [
        ("studies", "a search can be resumed", 1, 1),
        ("features", "encoded videos are slow to make again", 1, 1),
        ("training", "trained, and not yet superseded", 1, 1),
        ("training", "unfinished, and can be resumed", 1, 1),
    ]
    assert all(each["reason"] in text.partition("Kept:")[2] for each in answer["kept"])


def judge(project, snapshot, name):
    """Records a run that reached a verdict, and whose training, teacher and candidate are named after one letter."""
    fingerprint = name * 20
    teacher = name * 19 + "0"
    journal = Journal(project.workdir, name)
    journal.keep("snapshot", snapshot.model_copy(update={"key": name}))
    journal.keep("train", TRAINING.model_copy(update={"fingerprint": fingerprint}))
    verdict = Verdict(
        passed=False, reason="", metric="gap", videos=1, has_champion=False, checks=[], comparisons=[], slices=[]
    )
    journal.keep("evaluate", Evaluation(fingerprint=fingerprint, model=fingerprint, verdict=verdict, videos={}))
    journal.keep("push", verdict)
    for folder in (f"training/{fingerprint}", f"training/{teacher}", f"models/{fingerprint}"):
        write(project, f"{folder}/manifest.json")
    write(project, f"training/{fingerprint}/job.json").write_text(json.dumps({"teaching": {"fingerprint": teacher}}))


def test_weights_go_only_once_a_later_run_has_been_judged(project):
    snapshot = project.with_data(videos=1, test=1).snapshot()
    judge(project, snapshot, "a")
    pass_days(project, 400)
    assert clean(project).json["removed"] == []

    judge(project, snapshot, "b")
    pass_days(project, 400)
    clean(project)
    assert names(project, "training") == {"b" * 20, "b" * 19 + "0"}
    assert names(project, "models") == {"b" * 20}
    assert names(project, "runs") == {"b"}


def test_a_run_under_way_keeps_its_data_whatever_the_days(project):
    snapshot = project.with_data(videos=1, test=1).snapshot()
    record(project, "begun", snapshot)
    part = write(project, f"parts/{snapshot.part_names[0]}/frames.arrow")
    draft = write(project, f"features/{'a' * 20}/.draft-1-2-3.npz")
    assert clean(project, "--days", 0).json["removed"] == []

    # A training that has gone on for longer than --days.
    dataset = write(project, f"datasets/{'b' * 20}/videos.arrow")
    write(project, f"training/{'c' * 20}/job.json").write_text(json.dumps({"dataset": {"fingerprint": "b" * 20}}))
    pass_days(project, 20)
    write(project, f"training/{'c' * 20}/checkpoints/batch-32/step-9.npz")
    clean(project)
    assert [path.exists() for path in (dataset, part, draft)] == [True, False, False]


def test_no_work_folder(project):
    assert clean(project).status == 2
