from types import SimpleNamespace

from filmgate.components.train import precision
from filmgate.config import TrainConfig


def test_auto_takes_it_only_for_a_step_that_gains(monkeypatch):
    def chosen(size, **settings):
        engine = SimpleNamespace(config=TrainConfig(**settings), device_kind="CPU", precision="float32")
        return precision.choose_precision(engine, size)

    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    assert chosen(10**9) == "bfloat16"
    assert {chosen(10**6), chosen(10**9, precision="float32"), chosen(10**9, backend="jax")} == {"float32"}
