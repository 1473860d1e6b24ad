"""Runs the whole pipeline in a child process, as users start it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any


def command(config: str, workdir: Path, *overrides: str) -> list[str]:
    """The arguments of `filmgate run --json`. `config` is a path or a config's text, and an override is KEY=VALUE."""
    settings = [f"--set={override}" for override in overrides]
    return [sys.executable, "-m", "filmgate", "run", "--config", config, "--workdir", str(workdir), "--json", *settings]


def run(config: str, workdir: Path, *overrides: str) -> dict[str, Any]:
    """Runs `command` to its end, and returns the JSON that it printed. Raises if the run fails."""
    process = subprocess.run(command(config, workdir, *overrides), stdout=subprocess.PIPE, check=True)
    return json.loads(process.stdout)


def recipe(name: str) -> str:
    """The path of recipes/NAME.yaml."""
    return str(Path(__file__).parents[1] / "recipes" / f"{name}.yaml")
