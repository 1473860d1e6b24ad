import pytest

from filmgate.hardware import onednn


@pytest.mark.parametrize(
    ("flags", "environment", "bfloat16", "avx2"),
    [
        ("avx2 avx512f avx512_bf16", {}, True, False),
        ("avx2 avx512f", {}, False, False),
        ("avx2", {}, False, True),
        ("avx2", {"TF_ENABLE_ONEDNN_OPTS": "0"}, False, False),
        ("asimd", {}, False, False),
        ("amx_bf16", {"ONEDNN_MAX_CPU_ISA": "AVX2"}, False, False),
        ("amx_bf16", {"TF_ENABLE_ONEDNN_OPTS": "0"}, False, False),
    ],
)
def test_which_instructions_are_used(tmp_path, monkeypatch, flags, environment, bfloat16, avx2):
    description = tmp_path / "cpuinfo"
    description.write_text(f"flags : {flags}\n")
    monkeypatch.setattr(onednn, "CPU_DESCRIPTION", description)
    monkeypatch.setattr(onednn.os, "environ", environment)
    assert onednn.cpu_has_bfloat16() == bfloat16
    assert onednn.onednn_uses_avx2() == avx2
