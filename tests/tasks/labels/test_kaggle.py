import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from filmgate.base.errors import Failure, InputError
from filmgate.data.table_writer import csv_rows
from filmgate.metrics import Ranking
from filmgate.tasks.labels.kaggle import Prediction, format_pairs, read_predictions

HEADER = "VideoId,LabelConfidencePairs\n"


def write(*ids, scores=None, top_k=2):
    if scores is None:
        scores = np.zeros((len(ids), 8), np.float32)
        scores[:, [7, 2]] = 0.9, 1e-05
    return HEADER + csv_rows(pa.table({"id": ids, "pairs": format_pairs(ids, scores, top_k)})).decode()


def read(text):
    return list(read_predictions(io.BytesIO(text.encode()), "out.csv", num_classes=10))


@pytest.mark.parametrize(
    ("video", "cell"),
    [
        ("-abc_1", "-abc_1"),
        ("my clips/é, 1.mp4", '"my clips/é, 1.mp4"'),
        ("=SUM(A1)", "'=SUM(A1)"),
        ("-2+SUM(A1)", "'-2+SUM(A1)"),
        ("-1.5", "-1.5"),
        ("'-1.5", "''-1.5"),
        ("@x", "'@x"),
        ("'=x", "''=x"),
        ("'tis", "'tis"),
    ],
)
def test_how_ids_are_written(video, cell):
    assert write(video) == f"{HEADER}{cell},7 0.9 2 1e-05\n"


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("'=-+@ ,;\"\t\r\né_a", min_size=1, max_size=6))
@example("'-abc")
def test_any_id_is_read_back(video):
    assert [row.id for row in read(write(video))] == [video]


def test_the_file_scores_as_the_model_does():
    rng = np.random.default_rng(0)
    scores, labels = 1 - rng.random((50, 10), np.float32) / 1e5, rng.integers(0, 10, (50, 1))
    rows = read(write(*(f"v{row}" for row in range(50)), scores=scores, top_k=4))
    ranking = Ranking.of_lists([row.classes for row in rows], [row.scores for row in rows], labels, 4)
    assert ranking.metrics() == Ranking.of(scores, labels, 4).metrics()


def test_a_file_that_a_spreadsheet_saved():
    text = "\ufeffRun 7;\r\nvideoid;labelconfidencepairs\r\na;1 0.5\r\n;\r\nb;\r\n"
    assert read(text) == [Prediction(3, "a", [1], [0.5]), Prediction(5, "b", [], [])]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,1 0.5 2", "odd number"),
        ("b,0.5 1", "got '0.5 1'"),
        ("b,1 nan", "finite score"),
        ("b,-1 0.5", "from 0 to 9, got -1"),
        ("b,10 0.5", "from 0 to 9, got 10"),
        ("b,1 0.5 1 0.4", "class 1 is given twice"),
        ("a,1 0.5", "already on line 2"),
        (",1 0.5", "id is blank"),
        ("b 1 0.5", "no ',' in 'b 1 0.5'"),
        ("b,c,1 0.5", "3 cells"),
    ],
)
def test_bad_rows_are_refused_by_line(row, message):
    with pytest.raises(InputError, match=f"out.csv, line 3.*{message}"):
        read(f"{HEADER}a,1 0.5\n{row}\n")


@pytest.mark.parametrize(("text", "message"), [(HEADER, "no predictions"), ("Class,Segments\n", "VideoId")])
def test_files_with_no_video_rows_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_scores_that_are_not_finite_are_not_written():
    with pytest.raises(Failure, match="video 'a' are not finite"):
        format_pairs(["a"], np.array([[0.5, np.nan]]), 2)
