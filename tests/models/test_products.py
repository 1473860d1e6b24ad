import keras
import numpy as np
import pytest
import tensorflow as tf

from filmgate.models import Linear
from filmgate.models.products import staggered_kernels


def traced(layer, x, wanted):
    """The layer's output and its kernel's gradient, and whether the graph pads the kernel."""

    @tf.function(autograph=False)
    def run():
        with staggered_kernels(wanted), tf.GradientTape() as tape:
            y = layer(x)
        return y, tape.gradient(y, layer.kernel.value)

    return *run(), any(op.type == "Pad" for op in run.get_concrete_function().graph.get_operations())


@pytest.mark.parametrize(
    ("videos", "units", "wanted", "padded"),
    [(64, 1024, True, True), (64, 1024, False, False), (64, 1000, True, False), (512, 1024, True, False)],
)
def test_a_staggered_kernel_gives_the_same_values(videos, units, wanted, padded):
    x = np.random.default_rng(0).standard_normal((videos, 3), np.float32)
    layer = Linear(units)
    layer.build(x.shape)
    y, gradient, pads = traced(layer, x, wanted)
    assert pads == padded
    np.testing.assert_allclose(y, x @ layer.kernel.numpy(), atol=1e-6)
    np.testing.assert_allclose(gradient, np.tile(x.sum(axis=0)[:, None], units), atol=1e-4)


def test_a_staggered_kernel_keeps_a_mixed_precision():
    with staggered_kernels(True):
        y = Linear(1024, dtype="mixed_bfloat16")(np.ones((64, 3), np.float32))
    assert (y.shape, keras.backend.standardize_dtype(y.dtype)) == ((64, 1024), "bfloat16")
