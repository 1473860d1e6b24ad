"""The server's page and the report, in Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.encoders.clips import coloured, write_clip
from tests.encoders.tiny_encoders import write_encoder
from tests.inference.serving import served
from tests.kit import Project

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")]

COLOURS = {"<script>": (200, 40, 40), "<img src=x onerror=alert(1)>": (40, 200, 40)}
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project, names = Project(tmp_path_factory.mktemp("browser")), list(COLOURS)
    for seed in range(70):
        label = names[(seed + (seed % 5 == 0)) % 2]  # some are wrong, for the report to find
        frames = coloured(COLOURS[names[seed % 2]], 4, seed, 32, 32)
        folder = "clips" if seed < 40 else "test"  # a WebM file has random bytes, so its side would be random
        write_clip(project.folder / f"{folder}/{label}/{seed}.webm", frames, codec="libvpx-vp9")
    both = np.concatenate([coloured(colour, 10, 99, 32, 32) for colour in COLOURS.values()])
    write_clip(project.folder / "both.webm", both, rate=2, codec="libvpx-vp9")
    data = {"train": "clips", "test": "test", "num_classes": None, "validate_fraction": 0.35}
    project.set(data=data, extract={"encoder": write_encoder(project.folder / "encoder")})
    assert project.run(train={"epochs": 8, "learning_rate": 0.02, "batch_size": 8}).status == "pushed"
    return project


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(("width", "token"), [(1280, None), (375, None), (375, "secret")])
def test_a_clip_is_played_and_tagged_and_the_report_opens(project, browser, tmp_path, width, token):
    expect.set_options(timeout=30_000)
    with (
        served(project.registry, token) as server,
        browser.new_context(viewport={"width": width, "height": 800}) as context,
    ):
        page, surprises = context.new_page(), []
        context.on("dialog", surprises.append)
        context.on("weberror", surprises.append)
        context.on(
            "request",
            lambda x: (
                x.url.removeprefix("blob:").startswith(server.url) or x.url.startswith("data:") or surprises.append(x)
            ),
        )
        page.goto(server.url)
        if token:
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
        expect(page.locator("#model")).to_contain_text("Version 1")

        page.set_input_files("#file", {"name": "notes.mp4", "mimeType": "video/mp4", "buffer": b"no video"})
        expect(page.get_by_role("status")).to_contain_text("notes.mp4: ")
        page.set_input_files("#file", project.folder / "both.webm")
        expect(page.locator(".row:has(button) .name")).to_have_text(list(COLOURS))
        expect(page.locator("video")).to_be_visible()
        page.locator(".track button").last.click()
        assert page.evaluate("document.querySelector('video').currentTime") == 5
        assert fits(page)
        page.screenshot(path=tmp_path / "page.png")

        if token:
            with context.expect_page() as opened:
                page.get_by_text("Report").click()
            page = opened.value
        else:
            page.get_by_text("Report").click()
        expect(page.get_by_role("heading", name="Shipped")).to_be_visible()
        expect(page.get_by_text("Doubts <script>").first).to_be_visible()
        assert page.evaluate("document.scripts.length == 0 && [...document.images].every(image => image.naturalWidth)")
        player = page.locator(".examples video[poster^='data:image']").first
        if token:
            expect(player).to_have_attribute("title", "Click to play")
            player.click()
        else:
            player.evaluate("video => video.play()")
        expect(player).to_have_js_property("videoWidth", 32)
        assert fits(page)
        assert page.evaluate("[...document.querySelectorAll('section')].every(x => x.scrollWidth <= x.clientWidth)")
        page.screenshot(path=tmp_path / "report.png", full_page=True)
        if not token:
            with page.expect_download() as download:
                page.get_by_text("classes.csv").click()
            assert ",<script>," in download.value.path().read_text()
    assert surprises == []
