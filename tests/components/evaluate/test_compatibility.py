"""For each kind of task: what a candidate may lose, add and move."""

import pytest

from filmgate.components.evaluate.gate.compatibility import additions, difference, obstacle
from filmgate.data import Feature, Fields, FieldSummary, Layout
from filmgate.data.vocabulary import Entity, Vocabulary
from tests.kit import VIDEO
from tests.registry.fakes import card

WITH_CLASSES = ["labels", "category", "spotting", "segmentation"]
KINDS = [*WITH_CLASSES, "numerical", "binary"]


def model(kind, classes="abc", others=("x", "y"), inputs=("age",), untrained="", **changes):
    """One output of a kind with a class a letter, before `others`, which are of a kind that can share its model."""
    name, other = "labels" if kind == "labels" else "main", kind if kind in WITH_CLASSES[2:] else "binary"
    outputs = {name: {"type": kind}} | {each: {"type": other} for each in others}
    plain = FieldSummary(videos=1, stored="float")
    summaries = dict.fromkeys([*inputs, *outputs], plain)
    for each, settings in outputs.items():
        if settings["type"] in WITH_CLASSES[1:]:
            names = {"categories": tuple(classes), "untrained": tuple(untrained)} if each == name else {}
            summaries[each] = plain.model_copy(update={"categories": ("p", "q")} | names)
    summaries.pop("labels", None)
    return card(
        fields=Fields(inputs={each: {"type": "numerical"} for each in inputs}, outputs=outputs, summaries=summaries),
        vocabulary=Vocabulary(classes=tuple(Entity(name=each) for each in classes)),
        vocabulary_from_data=True,
        class_counts=[each not in untrained for each in classes],
        **changes,
    )


def objection(candidate, champion):
    return difference(candidate, champion) or obstacle(candidate, champion)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"others": ["x"]}, "output y is lost"),
        ({"others": ["y", "x"]}, "the output x has moved"),
        ({"others": ["z", "x", "y"]}, "the output x has moved"),
        ({"inputs": []}, "input age is lost"),
        ({"inputs": ["age", "size"]}, "needs the new input size"),
        ({"layout": Layout("video", (*VIDEO.features, Feature("flow", 4, False)))}, "needs a new input"),
        ({"layout": Layout("video", VIDEO.features[:1])}, "the champion reads"),
    ],
)
def test_outputs_and_inputs_that_are_lost_moved_or_newly_needed(kind, change, expected):
    assert expected in objection(model(kind, **change), model(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_an_output_may_be_added_at_the_end(kind):
    candidate, champion = model(kind, others=["x", "y", "z"]), model(kind)
    assert (objection(candidate, champion), additions(candidate, champion)) == (None, {"z": None})
    assert (objection(champion, champion), additions(champion, champion)) == (None, {})


@pytest.mark.parametrize("kind", WITH_CLASSES)
@pytest.mark.parametrize(
    "change", [{"classes": "ab"}, {"classes": "acb"}, {"classes": "dabc"}, {"untrained": "b"}], ids=str
)
def test_classes_that_are_lost_or_moved(kind, change):
    assert "class" in objection(model(kind, **change), model(kind))


@pytest.mark.parametrize("kind", WITH_CLASSES)
def test_classes_may_be_added_at_the_end(kind):
    candidate, champion = model(kind, "abcde"), model(kind)
    assert objection(candidate, champion) is None
    assert list(additions(candidate, champion).values()) == [range(3, 5)]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_an_output_keeps_its_type(kind):
    other = {"spotting": "segmentation", "segmentation": "spotting", "binary": "numerical"}.get(kind, "binary")
    assert "has another type" in objection(model(other), model(kind))
