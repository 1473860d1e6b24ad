"""Models of format 1 in today's service."""

import numpy as np
import pytest

import filmgate
from tests.inference.serving import served
from tests.kit import cli

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("project", "source"), [("records", "test"), ("games", "league")])
def test_scores_that_were_never_calibrated_are_not_given_as_probabilities(released, tmp_path, project, source):
    registry = released / "format1" / project / "work/registry"
    videos = released / "format1" / project / source
    with pytest.raises(filmgate.InputError, match="gives no probabilities"):
        filmgate.load(registry).scores(videos, calibrated=True)

    output = tmp_path / "out.csv"
    answer = cli("predict", "--model", registry, "--input", videos, "--output", output, "--format", "probabilities")
    assert answer.status == 2
    assert "gives no probabilities" in answer.stderr
    assert not output.exists()


def test_an_export_with_only_the_indexed_signature_serves_segments_by_video(released):
    folder = released / "format1/models" / "dbof-fine-tuned"
    stored = np.load(folder / "inputs.npz")
    assert stored["segments"].tolist() == [[0, 0, 5], [0, 5, 4], [1, 0, 4]]
    inputs = {
        "frames": stored["frames"][:2].tolist(),
        "lengths": stored["lengths"][:2].tolist(),
        "segments": [[[0, 5], [5, 4]], [[0, 4], [0, 0]]],
    }
    with served(folder) as server:
        answer = server.predict(signature_name="segments_by_video", inputs=inputs)
    assert answer.status_code == 200, answer.text
    first, second = answer.json()["outputs"]
    np.testing.assert_allclose([*first, second[0]], np.load(folder / "segments.npz")["scores"], atol=1e-6)
