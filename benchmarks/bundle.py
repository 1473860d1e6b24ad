"""Packs `benchmarks.gpu` for a Linux machine that has JAX, NumPy and pyarrow, but no TensorFlow and no network."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

ROOT = Path(__file__).parents[1]
WHEELS = (
    "absl-py",
    "annotated-doc",
    "annotated-types",
    "blake3",
    "google-crc32c",
    "h5py",
    "keras",
    "markdown-it-py",
    "markupsafe",
    "mdurl",
    "namex",
    "optree",
    "packaging",
    "pillow",
    "protobuf",
    "pydantic",
    "pydantic-core",
    "pygments",
    "pyyaml",
    "rapidfuzz",
    "rich",
    "shellingham",
    "tabulate",
    "tensorboard",
    "threadpoolctl",
    "typer",
    "typing-extensions",
    "typing-inspection",
)
"""All that the benchmark imports, but for those three, what JAX brings, and SciPy."""
GLIBC_VERSIONS = ("2_17", "2_24", "2_27", "2_28")
"""pip takes only the wheels whose platform it is given exactly."""


def copy_code(output: Path) -> None:
    """Copies the source into a new folder, which `python OUTPUT` then runs."""
    for package in ("filmgate", "benchmarks"):
        shutil.copytree(ROOT / package, output / package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copyfile(ROOT / "benchmarks/bundle_main.py", output / "__main__.py")


def main(
    output: Path,
    python_version: str = "3.12",
    machine: str = "x86_64",
    scipy: Annotated[bool, typer.Option(help="Doubles the size. JAX brought SciPy with it until 0.12.")] = False,
) -> None:
    """Writes the folder OUTPUT. Copy it to the other machine, and run `python3 OUTPUT` there."""
    if output.exists():
        raise typer.BadParameter(f"{output} exists. Name a new folder.")
    platforms = [f"manylinux2014_{machine}", *(f"manylinux_{glibc}_{machine}" for glibc in GLIBC_VERSIONS)]
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    download += [f"--python-version={python_version}", *(f"--platform={platform}" for platform in platforms)]
    download += [f"--constraint={ROOT / 'constraints.txt'}", f"--dest={output / 'wheels'}"]
    wheels = [*WHEELS, "scipy"] if scipy else WHEELS
    subprocess.run([*download, *wheels], check=True)
    copy_code(output)
    megabytes = sum(path.stat().st_size for path in output.rglob("*")) / 1e6
    print(f"{output} has {megabytes:.0f} MB. On the other machine, run: python3 {output.name}")


if __name__ == "__main__":
    typer.run(main)
