from html.parser import HTMLParser

import numpy as np
import pytest

from benchmarks.simulation import Videos
from filmgate.components.evaluate.gate import Soundness, judge
from filmgate.components.evaluate.report import render_page
from filmgate.config.gate import GateConfig
from filmgate.config.model import Architecture
from filmgate.data.layout import YT8M_FRAME
from filmgate.data.problems import Problem
from filmgate.data.vocabulary import Entity, Vocabulary
from filmgate.runs.manifests import Dataset, Epoch, Phase, Training
from filmgate.tasks.judging import Review
from filmgate.tasks.labels.metrics import class_slices, label_scores
from filmgate.tasks.labels.report import class_sections, extremes

NAMES = ["<script>alert(1)</script>", "$x$", "=SUM(A1)", "Café & bar", "{{ 7 * 7 }}", "Cat"]
VOCABULARY = Vocabulary(classes=tuple(Entity(name=name, verticals=(f"{name}!",)) for name in NAMES))
TRAINING = Training(
    fingerprint="f",
    architecture=Architecture(type="dbof"),
    parameters=1234567,
    main=Phase(
        weights="best.keras",
        history=[
            Epoch(
                epoch=epoch,
                step=10 * epoch,
                loss=9 / epoch,
                learning_rate=0.01,
                validation={"loss": 3 + 6 / epoch, "gap": 0.7 - 0.3 / epoch},
                videos_per_second=1000,
                waiting=0.1,
            )
            for epoch in range(1, 6)
        ],
        best_epoch=5,
        stopped_early=False,
    ),
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


def report(candidate, champion, videos=400, incomparable=None, vocabulary=VOCABULARY):
    test = Videos.draw(videos, len(vocabulary), seed=0)
    slices = class_slices(test.class_counts, vocabulary)
    ours, theirs = test.ranked_by(candidate, 1), None if champion is None else test.ranked_by(champion, 2)
    verdict = judge(
        GateConfig(replicates=100),
        label_scores(ours, test.hashes, slices),
        None if theirs is None else label_scores(theirs, test.hashes, slices),
        label_scores(ours.with_constant(test.class_counts), test.hashes),
        Soundness(bool(np.isfinite(candidate).all()), 0.0),
        incomparable,
    )
    dataset = Dataset(
        fingerprint="d",
        layout=YT8M_FRAME,
        parts=["a"],
        videos={"train": 20252, "validate": 1000, "test": videos},
        frames={"train": 4_000_000, "validate": 200_000, "test": 200 * videos},
        segments={"train": 0, "validate": 0, "test": 0},
        class_counts=test.class_counts.tolist(),
        notices=["1 shard is empty."],
        problems=[Problem("no frames", "a.tfrecord", 3, "clips/é, <b>1", "it has no frames")],
        feature_means=[],
        feature_variances=[],
    )
    return verdict, render_page(
        verdict, [Review(statistics=class_sections(vocabulary, ours, theirs))], TRAINING, dataset
    )


@pytest.mark.parametrize(
    ("case", "heading", "shown", "absent"),
    [
        ((3.0, None), "Shipped", "Worst", "Champion"),
        ((3.0, 1.5), "Shipped", "Gained most", "failed"),
        ((1.5, 3.0), "Not shipped", "failed", "Worst"),
        ((3.0, 1.5, 5), "Not shipped", "too small", "Worst"),
        ((3.0, 1.5, 0), "Not shipped", "too small", "Classes"),
        ((3.0, None, 400, "the <classes> differ"), "Not shipped", "The candidate", "Champion"),
        ((np.full(6, np.nan), 1.5), "Not shipped", "Lost most", "Worst"),
    ],
    ids=["first", "better", "worse", "few videos", "no videos", "incomparable", "unsound"],
)
def test_each_outcome_opens_with_its_verdict(case, heading, shown, absent):
    verdict, html = report(*case)
    texts = Page(html).texts
    order = [texts.index(text) for text in (heading, verdict.reason, shown, "Training", "Data")]
    assert order == sorted(order)
    assert absent not in texts
    assert all(f"{value:.4f}" in html for value in verdict.metrics.values())


def test_the_page_stands_alone_and_names_stay_text():
    _, html = report(3.0, 1.5)
    page = Page(html)
    assert {*NAMES, *(f"{name}!" for name in NAMES)} <= set(page.texts)
    assert any("clips/é, <b>1" in text for text in page.texts)
    assert "script" not in page.tags
    assert page.tags.count("svg") == 3
    assert all(link.startswith("#") for link in page.links)
    assert "://" not in html
    assert html == report(3.0, 1.5)[1]


def test_the_classes_that_moved_most_come_first():
    test = Videos.draw(400, len(NAMES), seed=0)
    ours, theirs = test.ranked_by(np.array([2, 0, 2, 2, 2, 5]), 1), test.ranked_by(2.0, 2)
    moved, alone = extremes(ours, theirs, VOCABULARY), extremes(ours, None, VOCABULARY)
    assert (moved.top[0].name, moved.bottom[0].name) == ("Cat", "$x$")
    assert moved.top[0].gain == pytest.approx(ours.class_ap()[5] - theirs.class_ap()[5])
    assert (alone.top[0].name, alone.bottom[0].name) == ("Cat", "$x$")
