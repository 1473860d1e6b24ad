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
    """A folder of checkpoints. `ckpt-N.keras` is the model after N steps."""

    folder: str

    def path(self, *names: str) -> str:
        """A location within the folder."""
        return storage.join(self.folder, *names)

    def checkpoint(self, step: int) -> str:
        """The location of a step's checkpoint."""
        return self.path(f"ckpt-{step}.keras")

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, in order."""
        names = storage.names(self.folder)
        matches = [re.fullmatch(r"ckpt-(\d+)\.keras", name) for name in names]
        steps = sorted(int(match[1]) for match in matches if match)
        if not steps and any(re.fullmatch(r"ckpt-\d+\.index", name) for name in names):
            raise InputError(
                f"{self.folder} holds the Garden's own checkpoints, which cannot be read. Use another folder."
            )
        return steps

    def latest(self) -> int:
        """The step of the newest checkpoint. Raises `InputError` if there is none."""
        steps = self.steps()
        if not steps:
            raise InputError(f"{self.folder} holds no checkpoint. Make one with --mode train.")
        return steps[-1]

    def save(self, model: Any, step: int, keep: int | None) -> None:
        """Writes a step's checkpoint, and removes all but the newest `keep`. With None, all stay."""
        _write(model, self.checkpoint(step))
        if keep:
            for old_step in self.steps()[:-keep]:
                storage.remove(self.checkpoint(old_step))

    def offer(self, model: Any, step: int, results: Mapping[str, float], best: BestCheckpoint) -> None:
        """Keeps the model if it beats every one offered before, by this process or an earlier one."""
        info = self.path(best.folder, "info.json")
        if storage.exists(info):
            record = json.loads(storage.read_bytes(info))[best.metric]
            score = results[best.metric]
            is_better = score > record if best.higher else score < record
            if not is_better:
                return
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
    """The checkpoint that `task.init_checkpoint` means.

    That is a `.keras` file, named with or without its ending; or a folder's best checkpoint, or else its latest.
    """
    for uri in (location, f"{location}.keras", storage.join(location, _BEST)):
        if uri.endswith(".keras") and storage.stat(uri):
            return uri
    if storage.stat(location) is None:
        model_dir = ModelDir(location)
        steps = model_dir.steps()
        if steps:
            return model_dir.checkpoint(steps[-1])
    raise InputError(
        f"task.init_checkpoint: expected a ckpt-N.keras file or a folder with one, got {location}. "
        "The Garden's own checkpoints cannot be read."
    )


def require_same(stored: Mapping[str, Any], wanted: Mapping[str, Any], source: str, advice: str) -> None:
    """Raises `InputError` if a setting that `source` has stored differs from the one that is wanted."""
    changed = []
    for name, value in wanted.items():
        if name in stored and stored[name] != value:
            changed.append(f"{name} {stored[name]}, not {value}")
    if changed:
        raise InputError(f"{source} does not fit these settings: it has {'; '.join(changed)}. {advice}")


def _write(model: Any, uri: str) -> None:
    with storage.staged(uri) as path:
        model.save(path)
