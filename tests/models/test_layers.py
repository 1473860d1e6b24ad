"""Each layer against its formula, written out in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

from filmgate.config.model import Architecture, LookupConfig
from filmgate.config.outputs import OUTPUT_TYPES
from filmgate.data.fields import FieldSummary
from filmgate.models import VideoModel, padding
from filmgate.models.gating import ContextGate
from filmgate.models.heads.labels import KNOWN, LabelHead
from filmgate.models.heads.values import BinaryHead, CategoryHead, NumericalHead
from filmgate.models.linear import Linear
from filmgate.models.mixup import blend
from filmgate.models.norm import BatchNorm, LayerOptions
from filmgate.models.vlad import NetVLAD, NeXtVLAD

PLAIN = LayerOptions(batch_norm=False)
X = np.random.default_rng(0).standard_normal((2, 5, 4)).astype(np.float32)
LENGTHS = np.array([5, 3])


def valid():
    return padding.valid_frames(X, keras.ops.convert_to_tensor(LENGTHS))


def randomized(layer, *inputs):
    layer(*inputs)
    rng = np.random.default_rng(1)
    layer.set_weights([rng.standard_normal(weight.shape) for weight in layer.weights])
    return np.asarray(layer(*inputs))


def dense(layer, x):
    return x @ layer.kernel.numpy() + (layer.bias.numpy() if layer.use_bias else 0)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


@pytest.mark.parametrize(("pool", "expected"), [(padding.average, -1), (padding.maximum, 1), (padding.swap, -2)])
def test_pooling(pool, expected):
    x, real = np.float32([[[1], [-3], [99]]]), np.float32([[[1], [1], [0]]])
    assert float(pool(x, real)[0, 0]) == pytest.approx(expected)


def test_batch_norm_leaves_padding_out():
    layer, real = BatchNorm(LayerOptions(momentum=0.5, epsilon=1e-9)), np.concatenate([X[0], X[1, :3]])
    result = layer(X, valid(), training=True)
    assert np.asarray(result)[0] == pytest.approx((X[0] - real.mean(0)) / real.std(0), abs=1e-5)
    assert layer.mean.numpy() == pytest.approx(real.mean(0) / 2, abs=1e-6)
    assert layer.variance.numpy() == pytest.approx((1 + real.var(0)) / 2, abs=1e-6)


def test_context_gate():
    layer = ContextGate(PLAIN, reduction=2)
    result = randomized(layer, X)
    narrow = np.maximum(dense(layer.squeeze.dense, X), 0)
    assert narrow.shape[-1] == 2
    assert result == pytest.approx(X * expit(dense(layer.gates.dense, narrow)), abs=1e-5)


def test_mixture_of_experts():
    head, x = LabelHead(3, Architecture(type="moe", head="moe", experts=2), PLAIN), X[0]
    result = expit(randomized(head, x))
    gates = softmax(dense(head.gates, x).reshape(-1, 3, 3), axis=1)
    assert result == pytest.approx((gates[:, :2] * expit(dense(head.experts, x)).reshape(-1, 2, 3)).sum(1), abs=1e-5)


def test_targets_and_loss():
    head = LabelHead(3, Architecture(type="logistic"), PLAIN)
    targets = head.targets({"labels": np.int32([[0, 2], [-1, -1]])})["truth"]
    assert np.asarray(targets).tolist() == [[1, 0, 1], [0, 0, 0]]
    logits = np.full((2, 3), np.log(3), np.float32)
    assert np.asarray(head.loss(logits, truth=targets)) == pytest.approx(-np.log([0.75**2 * 0.25, 0.25**3]))


def test_the_loss_and_its_gradient_hold_far_from_zero():
    head = LabelHead(5, Architecture(type="logistic"), PLAIN)
    logits, truth = tf.constant([[-90, -9, 0, 9, 90.0]] * 2), np.float32([[1, 1, 0.5, 0, 0], [0, 0, 0, 1, 1]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        losses = head.loss(logits, truth=truth)
        total = losses[0] + 3 * losses[1]
    assert losses.numpy() == pytest.approx((np.logaddexp(0, logits) - truth * logits.numpy()).sum(axis=1), abs=1e-4)
    assert tape.gradient(total, logits).numpy() == pytest.approx([[1], [3]] * (expit(logits) - truth), abs=1e-6)


LABEL_IDS = np.int32([[0, 2], [1, -1], [-1, -1], [3, 0]])
TRUTH = np.float32([[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 1]])
IS_KNOWN = np.array([[1, 1, 1, 0], [0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 1, 1]], bool)
LOGITS = np.random.default_rng(2).normal(0, 2, (4, 4)).astype(np.float32)
SHARES = np.float32([0.7, 0.9, 0.6, 1.0])
RECIPES = pytest.mark.parametrize(
    ("smoothing", "mixed"),
    [(0, False), (0, True), (0.2, False), (0.2, True)],
    ids=["plain", "mixup", "smoothing", "both"],
)


def label_loss(logits, batch, smoothing=0, mixed=False):
    """Each video's loss, and the gradient of their sum, by the steps of `VideoModel.fit_loss`."""
    head = LabelHead(4, Architecture(type="logistic"), PLAIN)
    targets = head.targets(batch)
    if mixed:
        targets = {name: blend(target, SHARES) for name, target in targets.items()}
    if smoothing:
        targets = head.smoothed(targets, smoothing)
    logits = tf.constant(logits)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        losses = head.loss(logits, **targets)
    return losses.numpy(), tape.gradient(losses, logits).numpy()


def test_the_loss_of_known_pairs_by_hand():
    losses, gradient = label_loss(np.full((4, 4), np.log(3), np.float32), {"labels": LABEL_IDS, KNOWN: IS_KNOWN})
    assert losses == pytest.approx(-np.log([0.75**2 * 0.25, 0.75 * 0.25, 1, 0.75**2 * 0.25**2]), abs=1e-6)
    assert gradient == pytest.approx(IS_KNOWN * (0.75 - TRUTH), abs=1e-6)


@RECIPES
def test_a_blend_costs_each_videos_share_of_its_own_known_pairs(smoothing, mixed):
    p = expit(LOGITS.astype(float))

    def against(videos):
        y = TRUTH[videos] * (1 - smoothing) + smoothing / 2
        pairs = -y * np.log(p) - (1 - y) * np.log(1 - p)
        return (pairs * IS_KNOWN[videos]).sum(axis=1)

    share = SHARES if mixed else 1
    losses, _ = label_loss(LOGITS, {"labels": LABEL_IDS, KNOWN: IS_KNOWN}, smoothing, mixed)
    assert losses == pytest.approx(share * against([0, 1, 2, 3]) + (1 - share) * against([2, 3, 0, 1]), abs=1e-5)


@RECIPES
def test_an_unknown_pairs_logit_and_label_change_no_loss_or_gradient(smoothing, mixed):
    losses, gradient = label_loss(LOGITS, {"labels": LABEL_IDS, KNOWN: IS_KNOWN}, smoothing, mixed)
    counts = IS_KNOWN | IS_KNOWN[[2, 3, 0, 1]] if mixed else IS_KNOWN
    more_labels = np.c_[LABEL_IDS, [3, 0, 1, -1]].astype(np.int32)
    changed = label_loss(np.where(counts, LOGITS, 80), {"labels": more_labels, KNOWN: IS_KNOWN}, smoothing, mixed)
    assert changed[0].tolist() == losses.tolist()
    assert changed[1].tolist() == gradient.tolist()
    assert not gradient[~counts].any()


@RECIPES
def test_a_mask_of_every_pair_equals_no_mask(smoothing, mixed):
    masked = label_loss(LOGITS, {"labels": LABEL_IDS, KNOWN: np.ones((4, 4), bool)}, smoothing, mixed)
    plain = label_loss(LOGITS, {"labels": LABEL_IDS}, smoothing, mixed)
    assert masked[0] == pytest.approx(plain[0], abs=1e-5)
    assert masked[1] == pytest.approx(plain[1], abs=1e-5)


def test_netvlad():
    layer = NetVLAD(4, 3, PLAIN)
    result, centres = randomized(layer, X, valid()), layer.residuals.centres.numpy()
    for video, length in enumerate(LENGTHS):
        x = X[video, :length]
        a = softmax(dense(layer.assign.dense, x), axis=1)
        v = [sum(a[t, k] * (x[t] - centres[k]) for t in range(length)) for k in range(3)]
        assert result[video] == pytest.approx(unit(unit(np.array(v)).ravel()), abs=1e-5)


def test_nextvlad():
    layer = NeXtVLAD(4, clusters=3, groups=2, expansion=2, options=PLAIN)
    result, centres = randomized(layer, X, valid()), layer.residuals.centres.numpy()
    for video, length in enumerate(LENGTHS):
        z = dense(layer.expand, X[video, :length])
        alpha = expit(dense(layer.attend, z))
        a = softmax(dense(layer.assign.dense, z).reshape(length, 2, 3), axis=2)
        pairs = [(t, g) for t in range(length) for g in range(2)]
        v = [sum(alpha[t, g] * a[t, g, k] * (z[t, 4 * g : 4 * g + 4] - centres[k]) for t, g in pairs) for k in range(3)]
        assert result[video] == pytest.approx(unit(np.array(v)).ravel(), abs=1e-4)


def test_the_model_gardens_dbof_has_its_published_size():
    architecture = Architecture(type="dbof", clusters=2048, hidden=2048, head="moe", experts=5)
    assert round(VideoModel(architecture, [1024, 128], 3862).count_params() / 1e6, 1) == 93.6


def test_a_lookup_layer_zeroes_small_coefficients():
    layer = Linear(2, LookupConfig(dictionary=2, threshold=0.5, penalty=3, min_weights=1))
    layer(X)
    dictionary, epsilon = np.arange(8.0).reshape(4, 2), 0.5 / np.sqrt(2)
    layer.set_weights([dictionary, np.array([[0.3, -0.4], [1, -0.3]]), np.array([0.0, 1])])
    assert np.asarray(layer(X)) == pytest.approx(X @ dictionary @ [[0, -0.4], [1, 0]] + [0, 1], abs=1e-5)
    assert float(layer.penalty()) == pytest.approx(3 * epsilon * 1.4)


def test_a_lookup_convolution_has_a_pointwise_dictionary():
    layer = Linear(3, LookupConfig(dictionary=2, threshold=1e-9, min_weights=1), use_bias=False, taps=3)
    result = randomized(layer, X)
    words = np.pad(X @ layer.dictionary.numpy(), [(0, 0), (1, 1), (0, 0)])
    assert result == pytest.approx(sum(words[:, at : at + 5] @ layer.kernel.numpy()[at] for at in range(3)), abs=1e-5)


def value_loss(kind, raw, truth, summary=None, **settings):
    head = kind(
        "y",
        OUTPUT_TYPES[settings["type"]](**settings),
        FieldSummary(videos=1, stored="float", **summary or {}),
        PLAIN,
    )
    return np.asarray(head.loss(np.float32(raw), **head.targets({"y": truth})))


def test_value_losses_leave_gaps_out():
    truth, scale = np.float32([16, np.nan]), {"mean": 10, "spread": 2}
    assert value_loss(NumericalHead, [[1], [1]], truth, scale, type="numerical").tolist() == [4, 0]
    assert value_loss(NumericalHead, [[1], [1]], truth, scale, type="numerical", loss="mae").tolist() == [2, 0]
    logits = np.log([[1, 3], [1, 3]])
    found = value_loss(CategoryHead, logits, np.int32([1, -1]), {"categories": ("a", "b")}, type="category")
    assert found == pytest.approx([-np.log(0.75), 0])


def test_the_binary_loss():
    settings = {"positive_class_weight": 2, "robust_lambda": 0.2, "confidence_penalty": 0.5}
    found = value_loss(BinaryHead, [[np.log(3)]] * 3, np.float32([1, 0, np.nan]), type="binary", **settings)
    extra = 0.1 + 0.5 * (1 + 0.75 * np.log2(0.75) + 0.25 * np.log2(0.25))
    assert found == pytest.approx([0.8 * -2 * np.log(0.75) + extra, 0.8 * -np.log(0.25) + extra, 0])
