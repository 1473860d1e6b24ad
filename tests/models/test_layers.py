"""Each layer against its formula, written out in NumPy."""

import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

from filmgate.config.model import Architecture
from filmgate.models import VideoModel, padding
from filmgate.models.gating import ContextGate
from filmgate.models.label_head import LabelHead
from filmgate.models.norm import BatchNorm, Style
from filmgate.models.vlad import NetVLAD, NeXtVLAD

PLAIN = Style(batch_norm=False)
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
    layer, real = BatchNorm(Style(momentum=0.5, epsilon=1e-9)), np.concatenate([X[0], X[1, :3]])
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
    targets = head.targets(np.int32([[0, 2], [-1, -1]]))
    assert np.asarray(targets).tolist() == [[1, 0, 1], [0, 0, 0]]
    logits = np.full((2, 3), np.log(3), np.float32)
    assert np.asarray(head.loss(logits, targets)) == pytest.approx(-np.log([0.75**2 * 0.25, 0.25**3]))


def test_netvlad():
    layer = NetVLAD(4, 3, PLAIN)
    result, centres = randomized(layer, X, valid()), layer.residuals.centres.numpy()
    for video, length in enumerate(LENGTHS):
        x = X[video, :length]
        a = softmax(dense(layer.assign.dense, x), axis=1)
        v = [sum(a[t, k] * (x[t] - centres[k]) for t in range(length)) for k in range(3)]
        assert result[video] == pytest.approx(unit(unit(np.array(v)).ravel()), abs=1e-5)


def test_nextvlad():
    layer = NeXtVLAD(4, clusters=3, groups=2, expansion=2, style=PLAIN)
    result, centres = randomized(layer, X, valid()), layer.residuals.centres.numpy()
    for video, length in enumerate(LENGTHS):
        z = dense(layer.expand, X[video, :length])
        alpha = expit(dense(layer.attend, z))
        a = softmax(dense(layer.assign.dense, z).reshape(length, 2, 3), axis=2)
        pairs = [(t, g) for t in range(length) for g in range(2)]
        v = [sum(alpha[t, g] * a[t, g, k] * (z[t, 4 * g : 4 * g + 4] - centres[k]) for t, g in pairs) for k in range(3)]
        assert result[video] == pytest.approx(unit(np.array(v)).ravel(), abs=1e-4)


def test_the_model_gardens_dbof_has_its_published_size():
    design = Architecture(type="dbof", clusters=2048, hidden=2048, head="moe", experts=5)
    assert round(VideoModel(design, [1024, 128], 3862).count_params() / 1e6, 1) == 93.6
