"""The label head whose classes 0, 1 and 3 share a softmax with "none of them"."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

from filmgate.config import Architecture
from filmgate.data import Fields
from filmgate.models import SegmentModel, VideoModel, load_model, model_class
from filmgate.models.heads.labels import KNOWN
from filmgate.models.mixup import blend
from filmgate.models.teacher import Teacher

EXCLUSIVE = [0, 1, 3]
FIELDS = Fields(exclusive=EXCLUSIVE)
RAW = np.random.default_rng(0).normal(0, 2, (4, 4)).astype(np.float32)
OPTIONS = softmax(np.c_[RAW[:, EXCLUSIVE], np.zeros(4)], axis=1)
SCORES = np.c_[OPTIONS[:, :2], expit(RAW[:, 2]), OPTIONS[:, 2]]
LABELS = np.int32([[0, 2], [3, -1], [-1, -1], [-1, -1]])
FRAMES = np.random.default_rng(1).normal(size=(4, 1, 6)).astype(np.float32)


def head(**settings):
    return VideoModel(Architecture(type="logistic", **settings), [6], 4, fields=FIELDS).heads["labels"]


def losses(batch, raw=RAW, **settings):
    layer = head(**settings)
    return np.asarray(layer.loss(tf.constant(raw), **layer.targets(batch)))


def random_model(**settings):
    architecture = Architecture(type="logistic", normalize="none", **settings)
    model = model_class(architecture)(architecture, [6], 4, fields=FIELDS)
    rng = np.random.default_rng(2)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(size=weight.shape))
    return model


def scores_of(model):
    return np.asarray(model.predictions(model({"frames": FRAMES}))["scores"])


def test_the_scores_and_the_loss_by_hand():
    assert np.asarray(head().predictions(RAW)["scores"]) == pytest.approx(SCORES, abs=1e-6)
    chosen = OPTIONS[np.arange(4), [0, 2, 3, 3]]
    beside = np.where([1, 0, 0, 0], SCORES[:, 2], 1 - SCORES[:, 2])
    assert losses({"labels": LABELS}) == pytest.approx(-np.log(chosen * beside), abs=1e-5)


def test_a_video_that_only_lacks_one_class_is_not_taken_to_have_none():
    known = np.array([[1, 1, 0, 1], [1, 1, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]], bool)
    expected = -np.log([SCORES[0, 0], SCORES[1, 3], 1 - SCORES[2, 1], 1])
    assert losses({"labels": LABELS, KNOWN: known}) == pytest.approx(expected, abs=1e-5)


def test_mixup_blends_the_losses_and_smoothing_spreads_the_choice():
    layer = head()
    share = np.float32([0.7, 0.9, 0.6, 1])
    targets = layer.targets({"labels": LABELS})
    mixed = layer.loss(tf.constant(RAW), **{name: blend(target, share) for name, target in targets.items()})
    expected = share * losses({"labels": LABELS}) + (1 - share) * losses({"labels": np.roll(LABELS, 2, axis=0)})
    assert np.asarray(mixed) == pytest.approx(expected, abs=1e-5)
    assert np.asarray(layer.smoothed(targets, 0.2)["choice"])[0] == pytest.approx([0.85, 0.05, 0, 0.05, 0.05])


def test_the_gradient_holds_where_the_model_is_sure_and_wrong():
    layer = head()
    raw = tf.constant([[-90, 90, -90, 0.0]] * 2)
    with tf.GradientTape() as tape:
        tape.watch(raw)
        loss = layer.loss(raw, **layer.targets({"labels": np.int32([[0], [-1]])}))
    assert loss.numpy() == pytest.approx([180, 90])
    assert tape.gradient(loss, raw).numpy() == pytest.approx(np.array([[-1, 1, 0, 0], [0, 1, 0, 0]]), abs=1e-6)


def test_a_student_that_agrees_with_its_teacher_has_nothing_to_learn():
    model = random_model()
    batch = {"frames": FRAMES, "labels": LABELS}
    with tf.GradientTape() as tape:
        loss = model.fit_loss(batch, 0, Teacher(model, FIELDS, ["labels"], weight=1)(batch))
    assert max(np.abs(gradient).max() for gradient in tape.gradient(loss, model.trainable_weights)) < 1e-5


def test_it_starts_at_the_frequencies():
    model = random_model()
    model.initialize(np.zeros(6), np.ones(6), np.array([0.5, 0.2, 0.9, 0.1]))
    assert scores_of(model)[0] == pytest.approx([0.5, 0.2, 0.9, 0.1], abs=1e-6)


@pytest.mark.parametrize("settings", [{"ensemble": 2}, {"head": "moe"}])
def test_the_choice_and_its_sharpness_are_stored_and_reach_the_segments(tmp_path, settings):
    model = random_model(**settings)
    before = scores_of(model)
    model.heads["labels"].sharpness.assign([0.5])
    model.save(tmp_path / "model.keras")
    scores = scores_of(load_model(str(tmp_path / "model.keras")))
    assert scores[:, 0] / scores[:, 1] == pytest.approx(np.sqrt(before[:, 0] / before[:, 1]), rel=1e-4)
    assert (scores[:, EXCLUSIVE].sum(axis=1) < 1).all()
    segment_logits = SegmentModel(model, (1, 0, 0))({"frames": FRAMES, "context": np.zeros((4, 1), np.float32)})
    assert expit(segment_logits) == pytest.approx(scores, abs=1e-6)
