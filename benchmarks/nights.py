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
from filmgate.data.store import FRAMES
from filmgate.registry.versions import Registry
from filmgate.sources.records.encode import write_shard


@dataclass(frozen=True)
class Night:
    """What happens before and during one night's run."""

    share: float
    """The share of the training shards that have arrived."""
    fault: str = ""
    """What is wrong with the night's new shards. On a `quiet` night there are none."""
    kill: str = ""
    """The stage in which the first attempt is killed."""

    @property
    def event(self) -> str:
        """The fault or the kill, as the table shows it."""
        return f"killed in {self.kill}" if self.kill else self.fault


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
PART_MANIFESTS = "parts/*/manifest.json"
STAGE_FILES = {
    "snapshot": "logs/*",
    "preprocess": PART_MANIFESTS,
    "train": "training/*/checkpoints/*/step-*.npz",
    "evaluate": "models/*",
    "push": "registry/reports/[!.]*",
}
"""What appears in the work folder once a stage is under way."""


def shuffle_labels(shard: Path) -> None:
    """Rewrites a file of records, giving each video the labels of one drawn at random."""
    videos = records_in(shard)
    order = np.random.default_rng(0).permutation(len(videos))
    shuffled = [replace(video, labels=videos[other].labels) for video, other in zip(videos, order, strict=True)]
    write_shard(shard, shuffled)


class NightlyProject:
    """A project whose training shards arrive night by night."""

    def __init__(self, folder: Path, shards: list[Path], test: Path, vocabulary: Path) -> None:
        self.shards = shards
        self.inbox = folder / "train"
        self.workdir = folder / "work"
        self.inbox.mkdir(parents=True)
        config = {"data": {"train": str(self.inbox), "test": str(test), "vocabulary": str(vocabulary)}}
        self.command = command(json.dumps(config), self.workdir)
        self.damaged: list[Path] = []
        """The shards whose copies in the inbox have a fault. The next night restores them."""
        self.packed_times: dict[Path, int] = {}
        """When each part's frames were first written."""

    def deliver(self, night: Night) -> None:
        """Restores last night's damaged shards, copies the new ones in, and applies this night's fault."""
        arrived = self.shards[: round(night.share * len(self.shards))]
        new = [shard for shard in arrived if not (self.inbox / shard.name).exists()]
        for shard in self.damaged + new:
            shutil.copyfile(shard, self.inbox / shard.name)
        self.damaged = []
        if night.fault == "corrupt shard" and new:
            self.damaged = new[-1:]
            copy = self.inbox / new[-1].name
            os.truncate(copy, copy.stat().st_size // 2)
        elif night.fault == "shuffled labels":
            self.damaged = new
            for shard in new:
                shuffle_labels(self.inbox / shard.name)

    def kill_in(self, stage: str) -> None:
        """Starts a run, and kills its process group once this stage is under way."""
        pattern = STAGE_FILES[stage]
        files_before = set(self.workdir.glob(pattern))
        poll_seconds = 0.002 if stage in ("preprocess", "push") else 0.3
        with subprocess.Popen(self.command, stdout=subprocess.DEVNULL, start_new_session=True) as run:
            while files_before.issuperset(self.workdir.glob(pattern)):
                if run.poll() is not None:
                    raise SystemExit(f"The run ended before it could be killed in {stage}")
                time.sleep(poll_seconds)
            if stage == "snapshot":
                time.sleep(0.5)
            os.killpg(run.pid, signal.SIGKILL)

    def run_night(self, night: Night) -> dict[str, Any]:
        """Delivers a night's shards and runs the pipeline, again if it was killed. Returns the night's row."""
        self.deliver(night)
        parts_before = len(self.packed_times)
        if night.kill:
            self.kill_in(night.kill)
            self.record_parts()
        process = subprocess.run(self.command, stdout=subprocess.PIPE, check=False)
        result = json.loads(process.stdout)
        packed_twice = self.record_parts()
        champion = Registry(str(self.workdir / "registry")).champion()
        assert champion
        return {
            "shards": len(list(self.inbox.iterdir())),
            "event": night.event,
            "packed": len(self.packed_times) - parts_before,
            "packed twice": packed_twice,
            "outcome": result.get("status", f"exit {process.returncode}"),
            "candidate's GAP": result.get("metrics", {}).get("gap"),
            "champion": champion.number,
            "champion's GAP": champion.metrics["gap"],
        }

    def record_parts(self) -> int:
        """Adds newly finished parts to `packed_times`. Returns how many of the others have been written again."""
        rewritten = 0
        for manifest in self.workdir.glob(PART_MANIFESTS):
            frames = manifest.with_name(FRAMES)
            written = frames.stat().st_mtime_ns
            first_written = self.packed_times.setdefault(frames, written)
            if written != first_written:
                rewritten += 1
        return rewritten


def main(train: Path, test: Path, vocabulary: Path, folder: Path) -> None:
    """Prints a row for each night. TRAIN and TEST are folders of shards. FOLDER must be new."""
    project = NightlyProject(folder.resolve(), sorted(train.iterdir()), test.resolve(), vocabulary.resolve())
    rows = [{"night": number, **project.run_night(night)} for number, night in enumerate(NIGHTS, 1)]
    print(tabulate(rows, "keys", "github", floatfmt=".4f"))


if __name__ == "__main__":
    typer.run(main)
