"""Ten nights of `filmgate run` on real video-level shards, with faults, and a kill in each stage."""

import json
import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import typer
from tabulate import tabulate

from benchmarks.records import records_in
from benchmarks.running import command
from filmgate.registry.versions import Registry
from filmgate.sources.records.encode import write_shard


@dataclass(frozen=True)
class Night:
    share: float
    """Of the training shards, how many have arrived."""
    fault: str = ""
    kill: str = ""


NIGHTS = [
    Night(0.1, kill="preprocess"),
    Night(0.2, kill="train"),
    Night(0.2, fault="quiet"),
    Night(0.3, fault="corrupt shard"),
    Night(0.3, kill="evaluate"),
    Night(0.5, fault="shuffled labels"),
    Night(0.5, kill="push"),
    Night(0.65, kill="snapshot"),
    Night(0.8),
    Night(1.0),
]
# What appears in the work folder once a stage is under way.
SIGNS = {
    "snapshot": "logs/*",
    "preprocess": "parts/*/manifest.json",
    "train": "training/*/checkpoints/*/step-*.npz",
    "evaluate": "models/*",
    "push": "registry/reports/[!.]*",
}


class Team:
    def __init__(self, folder: Path, shards: list[Path], test: Path, vocabulary: Path) -> None:
        self.shards, self.inbox, self.work = shards, folder / "train", folder / "work"
        self.inbox.mkdir(parents=True)
        config = {"data": {"train": str(self.inbox), "test": str(test), "vocabulary": str(vocabulary)}}
        self.command = command(json.dumps(config), self.work)
        self.spoilt: list[Path] = []
        self.packed: dict[Path, int] = {}

    def deliver(self, night: Night) -> None:
        arrived = self.shards[: round(night.share * len(self.shards))]
        new = [shard for shard in arrived if not (self.inbox / shard.name).exists()]
        for shard in self.spoilt + new:
            shutil.copyfile(shard, self.inbox / shard.name)
        self.spoilt = {"corrupt shard": new[-1:], "shuffled labels": new}.get(night.fault, [])
        for path in (self.inbox / shard.name for shard in self.spoilt):
            if night.fault == "corrupt shard":
                os.truncate(path, path.stat().st_size // 2)
            else:
                videos = records_in(path)
                others = np.random.default_rng(0).permutation(len(videos))
                write_shard(path, [replace(x, labels=videos[at].labels) for x, at in zip(videos, others, strict=True)])

    def kill_in(self, stage: str) -> None:
        before = set(self.work.glob(SIGNS[stage]))
        with subprocess.Popen(self.command, stdout=subprocess.DEVNULL, start_new_session=True) as run:
            while not set(self.work.glob(SIGNS[stage])) - before:
                if run.poll() is not None:
                    raise SystemExit(f"The run ended before it could be killed in {stage}")
                time.sleep(0.002 if stage in ("preprocess", "push") else 0.3)
            time.sleep(0.5 if stage == "snapshot" else 0)
            os.killpg(run.pid, signal.SIGKILL)

    def night(self, night: Night) -> dict[str, Any]:
        self.deliver(night)
        known = len(self.packed)
        if night.kill:
            self.kill_in(night.kill)
            self.note_parts()
        done = subprocess.run(self.command, stdout=subprocess.PIPE, check=False)
        result, repacked = json.loads(done.stdout), self.note_parts()
        champion = Registry(str(self.work / "registry")).champion()
        assert champion
        return {
            "shards": len(list(self.inbox.iterdir())),
            "event": night.fault or (night.kill and f"killed in {night.kill}"),
            "packed": len(self.packed) - known,
            "packed twice": repacked,
            "outcome": result.get("status", f"exit {done.returncode}"),
            "candidate's GAP": result.get("metrics", {}).get("gap"),
            "champion": champion.number,
            "champion's GAP": champion.metrics["gap"],
        }

    def note_parts(self) -> int:
        """Counts the finished parts whose frames have been written again."""
        parts = (path.with_name("frames.arrow") for path in self.work.glob("parts/*/manifest.json"))
        return sum(self.packed.setdefault(path, path.stat().st_mtime_ns) != path.stat().st_mtime_ns for path in parts)


def main(train: Path, test: Path, vocabulary: Path, folder: Path) -> None:
    """TRAIN and TEST are folders of shards. FOLDER must be new."""
    team = Team(folder.resolve(), sorted(train.iterdir()), test.resolve(), vocabulary.resolve())
    rows = [{"night": number, **team.night(night)} for number, night in enumerate(NIGHTS, 1)]
    print(tabulate(rows, "keys", "github", floatfmt=".4f"))


if __name__ == "__main__":
    typer.run(main)
