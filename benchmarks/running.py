"""The whole pipeline, as users start it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any


def command(config: str, workdir: Path, *overrides: str) -> list[str]:
    settings = [f"--set={override}" for override in overrides]
    return [sys.executable, "-m", "filmgate", "run", "--config", config, "--workdir", str(workdir), "--json", *settings]


def run(config: str, workdir: Path, *overrides: str) -> dict[str, Any]:
    return json.loads(subprocess.run(command(config, workdir, *overrides), stdout=subprocess.PIPE, check=True).stdout)


def recipe(name: str) -> str:
    return str(Path(__file__).parents[1] / "recipes" / f"{name}.yaml")
