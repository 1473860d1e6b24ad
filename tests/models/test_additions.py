"""Attention, the transformer, ensembles and teachers, against values worked out apart."""

import numpy as np
import pytest
from scipy.special import softmax

from filmgate.config import Architecture
from filmgate.data.fields import Fields, FieldSummary
from filmgate.models import LayerOptions, VideoModel, model_class
from filmgate.models.attention import AttentionPooling
from filmgate.models.inheritance import inherit_weights
from filmgate.models.teacher import Teacher, recoding

FRAMES = np.random.default_rng(0).normal(size=(2, 11, 6)).astype(np.float32)


def model_of(seed=0, classes=3, **settings):
    architecture = Architecture(batch_norm=False, **settings)
    model = model_class(architecture)(architecture, [6], classes, seed)
    model.initialize(np.zeros(6), np.ones(6), np.full(classes, 0.1))
    for network in model.networks():
        kernel = network.heads["labels"].experts.kernel
        kernel.assign(np.random.default_rng(network.seed).normal(size=kernel.shape))
    return model


def test_attention_weighs_each_dimension_over_time():
    layer = AttentionPooling(Architecture(type="attention", clusters=5), LayerOptions(batch_norm=False))
    found = np.asarray(layer(FRAMES))
    hidden = np.maximum(FRAMES @ layer.stack[0].dense.kernel.numpy(), 0)
    pooled = (softmax(hidden @ layer.attend.kernel.numpy(), axis=1) * hidden).sum(axis=1)
    expected = (pooled - pooled.mean(1, keepdims=True)) / np.sqrt(pooled.var(1, keepdims=True) + 1e-3)
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("kind", "minds_order"), [("attention", False), ("transformer", True)])
def test_padding_changes_nothing_and_only_the_transformer_minds_the_order(kind, minds_order):
    model = model_of(type=kind, clusters=6, frames=4, depth=2)
    padded = np.asarray(model({"frames": FRAMES, "lengths": np.array([11, 3])})["labels"])
    assert padded[1:] == pytest.approx(np.asarray(model({"frames": FRAMES[1:, :3]})["labels"]), abs=1e-5)
    assert np.allclose(model({"frames": FRAMES[1:, 2::-1]})["labels"], padded[1:], atol=1e-4) != minds_order


def test_an_ensemble_is_the_mean_of_members_that_differ_and_passes_each_on_in_a_warm_start():
    settings = {"type": "mlp", "hidden": 4, "shortcut": True, "ensemble": 3}
    model, batch = model_of(**settings), {"frames": FRAMES, "labels": np.int32([[0], [2]])}
    own = np.array([member({"frames": FRAMES})["labels"] for member in model.networks()])
    assert own.std(axis=0).min() > 0.01
    assert (embedding := model.embed(batch)).shape == (2, 3 * (4 + 6))
    assert np.asarray(model.from_embedding(embedding)["labels"]) == pytest.approx(own.mean(axis=0), abs=1e-5)
    losses = [member.fit_loss(batch, 0) for member in model.networks()]
    assert float(model.fit_loss(batch, 0)) == pytest.approx(np.mean(losses), rel=1e-5)

    inherit_weights(grown := model_of(seed=1, classes=5, **settings), model)
    assert isinstance(grown, VideoModel)
    assert np.asarray(grown({"frames": FRAMES})["labels"])[:, :3] == pytest.approx(own.mean(axis=0), abs=1e-5)


def test_a_teacher_gets_the_inputs_as_it_encoded_them_itself():
    def fields(mean, spread, categories, **more):
        inputs = {"budget": {"type": "numerical"}, "region": {"type": "category"}, **more}
        summary = FieldSummary(videos=9, stored="float", mean=mean, spread=spread, categories=categories)
        return Fields(inputs=inputs, summaries=dict.fromkeys(inputs, summary))

    student, teacher = (
        fields(5, 2, ("north", "south", "east"), age={"type": "numerical"}),
        fields(3, 4, ("east", "north")),
    )
    raw = {"budget": np.float32([1, np.nan, 8, 0]), "region": np.array(["east", "", "south", "north"], object)}
    matrix, encoded = recoding(student, teacher), student.encode(raw | {"age": raw["budget"]})["fields"]
    assert encoded @ matrix[:-1] + matrix[-1] == pytest.approx(teacher.encode(raw)["fields"])


def test_a_student_of_numbers_is_drawn_to_what_the_teacher_predicts_in_the_fields_own_unit():
    def regressor(mean, spread, bias):
        summary = FieldSummary(videos=9, stored="float", mean=mean, spread=spread)
        fields = Fields(outputs={"views": {"type": "numerical"}}, summaries={"views": summary})
        model = VideoModel(Architecture(type="logistic"), [6], 1, fields=fields)
        model.heads["views"].dense.set_weights([np.zeros((6, 1)), np.array([bias])])
        return model

    student, batch = regressor(100, 10, 0), {"frames": FRAMES, "views": np.float32([110, 110])}
    taught = Teacher(regressor(50, 40, 2), student.fields, ["views"], weight=0.75)(batch)
    # The teacher says 130, which is 3 of the student's spreads away, and the truth is 1 away.
    assert float(student.fit_loss(batch, 0, taught)) == pytest.approx(0.75 * 3**2 / 2 + 0.25 * 1**2)
