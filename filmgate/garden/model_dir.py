"""What is kept in `--model_dir`, beside the trainer's own checkpoints and curves."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.config.garden.experiment import BestCheckpoint

_BEST = "best_ckpt.keras"


@dataclass(frozen=True)
class ModelDir:
    """`ckpt-N.keras` is the model after N steps."""

    folder: str

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)

    def checkpoint(self, step: int) -> str:
        return self.path(f"ckpt-{step}.keras")

    def steps(self) -> list[int]:
        names = storage.names(self.folder)
        steps = sorted(int(match[1]) for name in names if (match := re.fullmatch(r"ckpt-(\d+)\.keras", name)))
        if not steps and any(re.fullmatch(r"ckpt-\d+\.index", name) for name in names):
            raise InputError(
                f"{self.folder} holds the Garden's own checkpoints, which cannot be read. Use another folder."
            )
        return steps

    def latest(self) -> int:
        if not (steps := self.steps()):
            raise InputError(f"{self.folder} holds no checkpoint. Make one with --mode train.")
        return steps[-1]

    def save(self, model: Any, step: int, keep: int | None) -> None:
        _write(model, self.checkpoint(step))
        for old in self.steps()[:-keep] if keep else []:
            storage.remove(self.checkpoint(old))

    def offer(self, model: Any, step: int, results: Mapping[str, float], best: BestCheckpoint) -> None:
        """Keeps the model if it beats every one offered before, by this process or an earlier one."""
        info, sign = self.path(best.folder, "info.json"), 1 if best.higher else -1
        record = json.loads(storage.read_bytes(info)) if storage.exists(info) else None
        if record is None or sign * results[best.metric] > sign * record[best.metric]:
            _write(model, self.path(best.folder, _BEST))
            storage.write_bytes(info, json.dumps({**results, "best_ckpt_global_step": step}, indent=2).encode())

    def claim(self, facts: Mapping[str, Any]) -> None:
        """Records what the saved state will depend on, and refuses to resume a training that had other facts."""
        record = self.path("training.json")
        if storage.exists(record) and storage.names(self.path("checkpoints")):
            advice = "Use another --model_dir, or the settings that it was trained with."
            require_same(json.loads(storage.read_bytes(record)), facts, self.folder, advice)
        else:
            storage.write_bytes(record, json.dumps(facts, indent=2).encode())


def find_checkpoint(location: str) -> str:
    """A `.keras` file, named with or without its ending; or a folder's best checkpoint, or else its latest."""
    for uri in (location, f"{location}.keras", storage.join(location, _BEST)):
        if uri.endswith(".keras") and storage.stat(uri):
            return uri
    if storage.stat(location) is None and (steps := ModelDir(location).steps()):
        return ModelDir(location).checkpoint(steps[-1])
    raise InputError(
        f"task.init_checkpoint: expected a ckpt-N.keras file or a folder with one, got {location}. "
        "The Garden's own checkpoints cannot be read."
    )


def require_same(stored: Mapping[str, Any], wanted: Mapping[str, Any], source: str, advice: str) -> None:
    changed = [
        f"{name} {stored[name]}, not {value}" for name, value in wanted.items() if stored.get(name, value) != value
    ]
    if changed:
        raise InputError(f"{source} does not fit these settings: it has {'; '.join(changed)}. {advice}")


def _write(model: Any, uri: str) -> None:
    with storage.staged(uri) as path:
        model.save(path)
