"""What the server adds to a stored report, and which files it gives."""

import pytest

from filmgate.data.video import id_hash
from filmgate.inference.server.limits import Refused
from filmgate.inference.server.report import StoredReport, with_status
from filmgate.registry import Version
from filmgate.tasks.report import ShownVideo, render

REJECTED = '<title>filmgate: rejected</title><header class="failed"><h1>{}</h1></header>'


def version(action):
    return Version(number=2, model="m", action=action, reason=r"<b>Needed</b> \1", metrics={})


@pytest.mark.parametrize("heading", ["Not shipped", "Rejected"], ids=["today's", "a released version's"])
def test_a_promoted_model_is_in_service(heading):
    page = with_status(REJECTED.format(heading), version("promote"), latest=2)
    assert '<header class="passed"><h1>In service</h1>' in page
    assert r"&lt;b&gt;Needed&lt;/b&gt; \1" in page
    assert heading not in page
    assert "rejected" not in page


def test_a_model_that_was_rolled_back_is_not_said_to_be_in_service():
    page = with_status(REJECTED.format("Shipped"), version("push"), latest=3)
    assert "<h1>Replaced</h1>" in page
    assert "in service" not in page.lower()


def test_only_video_files_that_the_page_shows_are_given(tmp_path):
    shown = ["a & b.mp4", "old.avi", "features.npy", "gone.mp4"]
    for name in [*shown[:3], "other.mp4"]:
        (tmp_path / name).write_bytes(b"bytes")
    rows = [ShownVideo(name, name, "", '<small class="path">other.mp4</small>', "") for name in shown]
    report = StoredReport(render("filmgate.tasks.events", "mistakes.html", output="x", rows=rows), str(tmp_path))

    page = report.served_page(version("push"), latest=2)
    assert (page.count("<video "), page.count("<a href")) == (1, 2)
    assert f'<video src="clip/{id_hash(shown[0])}"' in page
    assert [report.clip(str(id_hash(name))).path for name in shown[:2]] == [str(tmp_path / name) for name in shown[:2]]
    for asked in [*(str(id_hash(name)) for name in [*shown[2:], "other.mp4"]), "other.mp4", ""]:
        with pytest.raises(Refused):
            report.clip(asked)
