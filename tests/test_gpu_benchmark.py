"""The GPU benchmark, as its bundle runs it: with no package but the bundled ones, JAX's and pyarrow."""

import os
import subprocess
import sys
from importlib.metadata import distribution

import pytest

from benchmarks.bundle import WHEELS, copy_code

pytestmark = pytest.mark.slow

ON_THE_MACHINE = ("jax", "jaxlib", "ml-dtypes", "numpy", "opt-einsum", "pyarrow", "scipy")


def link_packages(names, folder):
    folder.mkdir()
    for package in map(distribution, names):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (folder / name).symlink_to(package.locate_file(name))


def test_it_prints_its_table_at_toy_size(tmp_path):
    copy_code(tmp_path / "bundle")
    link_packages([*WHEELS, *ON_THE_MACHINE], tmp_path / "packages")
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path / "packages"),
        "JAX_PLATFORMS": "cpu",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2",
    }
    command = [sys.executable, "-S", "bundle", "--toy"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    machine, _, header, _, *lines = done.stdout.splitlines()
    assert machine == "1 × cpu, toy size, batch 2"
    assert header.split()[1:6:2] == ["model", "filmgate", "ceiling"]
    rates = {cells[1]: (float(cells[3]), float(cells[5])) for cells in map(str.split, lines)}
    assert list(rates) == ["dbof", "nextvlad"]
    assert all(rate > 0 and ceiling > 0 for rate, ceiling in rates.values())
