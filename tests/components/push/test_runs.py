"""Evaluate and push, run after run, with really different models."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.components.evaluate.stage import evaluate
from filmgate.components.push.stage import push
from filmgate.data.fields import VideoBatch
from filmgate.inference.export import LoadedExport
from filmgate.registry.versions import Registry, find_model
from filmgate.storage.integrity import write_checksums
from tests.kit import VIDEOS, Project, cli

pytestmark = pytest.mark.slow

WEAK = {"train": {"epochs": 1, "learning_rate": 0.003}}
STRONG = {"train": {"epochs": 8, "learning_rate": 0.02}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("runs")).with_data(videos=200, test=517)
    project.evaluate(**WEAK)
    project.evaluate(**STRONG)
    return project


@pytest.fixture
def project(trained):
    """Both models are trained and exported, and nothing is judged or pushed."""
    for name in ("registry", "evaluations"):
        shutil.rmtree(Path(trained.workdir, name), ignore_errors=True)
    return trained


def test_weak_then_strong_then_weak(project):
    registry = Registry(project.registry)
    weak, strong = project.run(**WEAK), project.run(**STRONG)
    assert project.snapshot(**WEAK).unchanged
    again = project.run(**WEAK, gate={"seed": 1})
    assert [weak.status, strong.status, again.status] == ["pushed", "pushed", "rejected"]
    assert project.snapshot(**WEAK, gate={"seed": 1}).unchanged
    assert again.model == weak.model
    assert strong.verdict.videos == 517

    assert [version.model for version in registry.versions()] == [weak.model, strong.model]
    assert find_model(project.registry).card.fingerprint == strong.model
    assert find_model(f"{project.registry}/serving/1").card.fingerprint == weak.model
    assert len(registry.model(strong.model).seen()) == 600
    listed = cli("registry", "list", "--registry", project.registry, "--json").json
    assert (listed["champion"], listed["versions"][1]["metrics"]) == (2, strong.verdict.metrics)


def test_the_champion_itself_is_not_pushed_again(project):
    project.run(**STRONG)
    assert project.run(**STRONG, gate={"min_gain": -0.1}).status == "rejected"


def test_too_few_test_videos(project):
    project.run(**WEAK)
    verdict = project.run(**STRONG, gate={"max_videos": 4}).verdict
    assert (verdict.passed, verdict.videos) == (False, 4)
    assert "needs at least 5 test videos" in verdict.reason
    assert not Path(project.registry, "attempts").exists(), "it could not have passed, so it spends nothing"
    assert project.run(**STRONG).status == "pushed"


def test_videos_that_the_champion_trained_on_are_left_out(project):
    project.run(**WEAK)
    moved = {"train": "train/train000[01].tfrecord", "test": ["test", "train/train0002.tfrecord"]}
    outcome = project.run(**STRONG, data=moved)
    assert (outcome.videos["test"], outcome.verdict.videos) == (717, 517)


def test_a_champion_that_has_seen_the_test_videos_is_compared_on_them_all_the_same(project):
    project.run(**STRONG)
    champion = find_model(project.registry)
    snapshot, dataset = project.preprocess(**WEAK)
    np.save(champion.path("seen.npy"), snapshot.reader(dataset).videos("test").hash[3:])
    write_checksums(champion.folder)
    verdict = project.run(**WEAK).verdict
    assert (verdict.passed, verdict.videos) == (False, 517)
    assert "trained on 514 of the 517 test videos, which flatters it. To start afresh, use `filmgate" in verdict.reason


def test_tolerated_losses_are_measured_from_the_best_version(project):
    project.run(**STRONG)
    lenient = {"min_gain": -1, "slice_tolerance": 1}
    assert project.run(**WEAK, gate=lenient).status == "pushed"
    # The same weights with other names are no worse than the champion, but far worse than version 1.
    VIDEOS.write_vocabulary(project.folder / "words.csv")
    verdict = project.run(**WEAK, gate={"min_gain": -0.02}, data={"vocabulary": "words.csv"}).verdict
    assert verdict.gain == 0
    assert "so they do not add up" in verdict.reason
    assert "against version 1's" in verdict.reason


def test_another_class_list_is_rejected_and_names_stay_text(project):
    for name, first in (("old", "Cat"), ("new", "<script>alert(1)</script>")):
        rows = [f"{index},{first if index == 0 else f'thing {index}'}" for index in range(10)]
        (project.folder / f"{name}.csv").write_text("\n".join(["Index,Name", *rows]))
    project.run(**WEAK, data={"vocabulary": "old.csv"})
    outcome = project.run(**STRONG, data={"vocabulary": "new.csv"})
    assert outcome.status == "rejected"
    assert "class lists differ" in outcome.verdict.reason
    page = Path(Registry(project.registry).report(outcome.key)).read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>" not in page
    assert find_model(outcome.candidate).card.fingerprint == outcome.model


def test_a_champion_with_fewer_features_gets_its_own_columns(project):
    first = project.run(**WEAK, data={"records": {"features": ["mean_audio"]}})
    second = project.run(**STRONG)
    assert second.verdict.comparisons[0].champion.value == pytest.approx(first.verdict.metrics["gap"])


def test_an_export_that_strays_from_the_model_is_rejected(project, monkeypatch):
    outputs = LoadedExport.outputs
    monkeypatch.setattr(
        LoadedExport, "outputs", lambda *given: {"scores": outputs(*given)["scores"] * np.float32(0.999)}
    )
    verdict = project.run(**STRONG).verdict
    assert [check.rule for check in verdict.checks if check.rejects] == ["sound"]
    assert Registry(project.registry).champion() is None


def test_of_two_runs_judged_against_one_champion_one_wins(project):
    weak, strong = project.evaluate(**WEAK), project.evaluate(**STRONG)
    push(*weak)
    with pytest.raises(Failure, match="Another run pushed version 1"):
        push(*strong)
    push(*weak)
    assert Registry(project.registry).numbers() == [1]
    assert not project.snapshot(**STRONG).unchanged
    assert project.run(**STRONG).status == "pushed"


@pytest.mark.parametrize("writes", range(6))
def test_a_push_killed_at_any_write_is_finished_by_the_next_run(project, monkeypatch, writes):
    judged, allowed = project.evaluate(**STRONG), iter(range(writes))

    def until_killed(write):
        def wrapped(*arguments):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            return write(*arguments)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("copy", "create", "write_bytes"):
            patch.setattr(storage, name, until_killed(getattr(storage, name)))
        with pytest.raises(KeyboardInterrupt):
            push(*judged)
    if not project.snapshot(**STRONG).unchanged:
        project.run(**STRONG)
    registry = Registry(project.registry)
    assert (registry.numbers(), registry.outcome(judged[0].key).status) == ([1], "pushed")
    assert Path(project.registry, "serving", "1", "saved_model.pb").exists()


def test_evaluation_with_no_checkpoint(project):
    snapshot, dataset, training = project.train(**WEAK)
    with pytest.raises(InputError, match="No checkpoint to evaluate"):
        evaluate(snapshot, dataset, training.model_copy(update={"fingerprint": "absent"}))


def test_a_registry_can_be_moved(project, tmp_path):
    project.run(**STRONG)
    shutil.move(project.registry, tmp_path / "moved")
    frames = next(VIDEOS.videos("v", 1)).frames[None]
    assert LoadedExport(find_model(str(tmp_path / "moved"))).outputs(VideoBatch(frames, np.ones(1)))[
        "scores"
    ].shape == (1, 10)


def test_withdrawn_weights_stay_out_and_a_new_test_shard_trains_nothing(project, capsys):
    project.run(**WEAK)
    project.run(**STRONG)
    assert cli("registry", "rollback", "--registry", project.registry, "--reason", "too bold").status == 0
    VIDEOS.write(project.folder / "more", "more", 1, 50)
    VIDEOS.write_vocabulary(project.folder / "words.csv")
    capsys.readouterr()
    for change in {"gate": {"seed": 3}}, {"data": {"test": ["test", "more"]}}, {"data": {"vocabulary": "words.csv"}}:
        outcome = project.run(**STRONG, **change)
        assert outcome.status == "rejected"
        assert "withdrawn when version 3 rolled back (too bold)" in outcome.verdict.reason
    assert capsys.readouterr().err.count("Train: already done") == 3


def test_a_hold_keeps_a_good_model_back_until_its_release(project):
    project.run(**WEAK)
    assert cli("registry", "hold", "--registry", project.registry, "--reason", "launch week").status == 0
    assert "on hold (launch week)" in project.run(**STRONG).verdict.reason
    assert project.snapshot(**STRONG).unchanged
    cli("registry", "release", "--registry", project.registry)
    assert not project.snapshot(**STRONG).unchanged
    assert not Path(project.registry, "attempts").exists()
    assert project.run(**STRONG).verdict.confidence == pytest.approx(0.968)
    assert Registry(project.registry).numbers() == [1, 2]
    assert project.snapshot(**STRONG).unchanged


def test_a_dummy_feed_is_never_pushed(project):
    assert "train.dummy_feed" in project.run(train={"dummy_feed": True}).verdict.reason
    assert Registry(project.registry).champion() is None


def test_new_thresholds_ship_with_the_champions_weights(project):
    project.run(**STRONG)
    verdict = project.run(**STRONG, tags={"precision": 0.8}).verdict
    assert verdict.passed
    assert [check.subject for check in verdict.checks if check.rule == "better"] == ["tags", "tag_f1", "tag_precision"]
