from types import SimpleNamespace

import pytest

from filmgate.components.train import precision
from filmgate.config import TrainConfig


@pytest.mark.parametrize(
    ("flags", "environment", "expected"),
    [
        ("avx2 avx512_bf16", {}, True),
        ("avx2 avx512f", {}, False),
        ("amx_bf16", {"ONEDNN_MAX_CPU_ISA": "AVX2"}, False),
        ("amx_bf16", {"TF_ENABLE_ONEDNN_OPTS": "0"}, False),
    ],
)
def test_which_cpus_have_bfloat16(tmp_path, monkeypatch, flags, environment, expected):
    monkeypatch.setattr(precision.os, "environ", environment)
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    assert precision.cpu_has_bfloat16(tmp_path / "cpuinfo") == expected


def test_auto_takes_it_only_for_a_step_that_gains(monkeypatch):
    def chosen(size, **settings):
        engine = SimpleNamespace(config=TrainConfig(**settings), device_kind="CPU", precision="float32")
        return precision.choose_precision(engine, size)

    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    assert chosen(10**9) == "bfloat16"
    assert {chosen(10**6), chosen(10**9, precision="float32"), chosen(10**9, backend="jax")} == {"float32"}
