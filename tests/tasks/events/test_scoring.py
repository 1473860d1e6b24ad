"""`score --format soccernet`, with the SoccerNet package as the oracle."""

import shutil

import pytest

from filmgate.sources.soccernet import CLASSES
from tests.kit import cli
from tests.tasks.events.games import annotation, write_json, write_scored_games

# What `evaluate` of SoccerNet 0.2.0 gives as `a_mAP` for the games of each seed: tight, then loose.
RECORDED = {
    0: (0.19228517601679368, 0.3788915278118573),
    2: (0.10476084373143198, 0.1807635175282234),
    4: (0.3130358970963327, 0.4924315231462275),
    5: (0.29680693637912886, 0.4994527163675194),
    8: (0.1261976032403537, 0.22238865659313437),
}


def score(folder, predictions="found"):
    arguments = "--predictions", folder / predictions, "--truth", folder / "truth"
    return cli("score", "--format", "soccernet", *arguments, "--json")


@pytest.mark.parametrize("seed", RECORDED)
def test_scores_equal_those_recorded_from_the_package(tmp_path, seed):
    write_scored_games(tmp_path, seed)
    expected = dict(zip(("average_map_tight", "average_map_loose"), RECORDED[seed], strict=True))
    assert score(tmp_path).json == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(10, 13))
def test_scores_equal_the_packages(tmp_path, seed):
    oracle = pytest.importorskip("SoccerNet.Evaluation.ActionSpotting")
    write_scored_games(tmp_path, seed)
    folders, classes = (str(tmp_path / "truth"), str(tmp_path / "found")), {x: at for at, x in enumerate(CLASSES)}
    for name, value in score(tmp_path).json.items():
        expected = oracle.evaluate(*folders, dataset=None, metric=name.rpartition("_")[2], EVENT_DICTIONARY=classes)
        assert value == pytest.approx(expected["a_mAP"], abs=1e-9)


def test_a_detection_a_second_late_matches_from_a_tolerance_of_two(tmp_path):
    for game in ("predicted", "not predicted"):
        write_json(tmp_path / f"truth/a/b/{game}/Labels-v2.json", {"annotations": [annotation(1, 10_000, "Goal")]})
    late = annotation(1, 11_499, "Goal", confidence="0.5") | {"half": "1"}
    write_json(tmp_path / "found/a/b/predicted/results_spotting.json", {"predictions": [late]})
    assert score(tmp_path).json == pytest.approx({"average_map_tight": 3.5 / 4 / 17, "average_map_loose": 1 / 17})


@pytest.mark.parametrize(("root", "inner"), [("found", "."), (".", "found")])
def test_a_zip_scores_as_its_folder_does(tmp_path, root, inner):
    write_scored_games(tmp_path, 0)
    shutil.make_archive(tmp_path / "sent", "zip", tmp_path / root, inner)
    assert score(tmp_path, "sent.zip").json == score(tmp_path).json


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("league/season/game 0/results_spotting.json", "{", "game 0/results_spotting.json: expected JSON"),
        ("league/season/game 0/results_spotting.json", '{"predictions": [{}]}', "entry 1 of 'predictions' has no"),
        ("league/season/other/results_spotting.json", "{}", "expected this game's labels at"),
        ("copy/league/season/game 0/results_spotting.json", '{"predictions": []}', "are both for the game"),
    ],
)
def test_bad_predictions_are_refused(tmp_path, path, text, expected):
    write_scored_games(tmp_path, 0)
    (file := tmp_path / "found" / path).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    answer = score(tmp_path)
    assert (answer.status, expected in answer.json["error"]) == (2, True)
    assert "expected a folder or a zip" in score(tmp_path, file).json["error"]
