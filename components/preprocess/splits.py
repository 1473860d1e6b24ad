"""Puts each video in exactly one split, and builds the segment table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.config import SPLITS, DataConfig, Role, Split
from filmgate.data.store import FIELD, Videos, ratings_table
from filmgate.runtime import InputError, counted

TRAIN, VALIDATE, TEST = range(3)


@dataclass(frozen=True)
class Index:
    videos: pa.Table
    segments: pa.Table
    notices: list[str]

    @property
    def train(self) -> Videos:
        return Videos.of(self.videos.filter(pc.equal(self.videos["split"], TRAIN)))

    def count(self, table: pa.Table, weights: np.ndarray | None = None) -> dict[Split, int]:
        totals = np.bincount(table["split"].to_numpy(), weights, minlength=len(SPLITS))
        return {split: int(total) for split, total in zip(SPLITS, totals, strict=True)}


def assign_splits(hashes: np.ndarray, role: Role, data: DataConfig) -> np.ndarray:
    """The split of each video of a file, from its id hash and the file's role.

    Test takes the lowest hashes and validate the highest, so resizing one never moves the other.
    """
    if role in ("validate", "test"):
        return np.full(len(hashes), SPLITS.index(role), np.int8)
    place = hashes / 2.0**64
    side = np.full(len(hashes), TRAIN, np.int8)
    if role == "segments" or not data.validation:
        side[place >= 1 - data.validate_fraction] = VALIDATE
    if role == "segments" or not data.test:
        side[place < data.test_fraction] = TEST
    return side


def index_rows(number: int, facts: pa.Table, role: Role, data: DataConfig) -> pa.Table:
    """The index rows of one part's good videos. `facts` come from the `DataValidator`."""
    frames = facts["frames"].to_numpy()
    side = assign_splits(facts["hash"].to_numpy(), role, data)
    columns = {
        "hash": facts["hash"],
        "split": side,
        "rank": side + np.int8(len(SPLITS) * (role == "segments")),
        "part": np.full(len(facts), number, np.int32),
        "row": np.arange(len(facts), dtype=np.int32),
        "first": np.cumsum(frames, dtype=np.int64) - frames,
        "frames": frames,
        "labels": facts["labels"],
        "ratings": facts["ratings"],
    }
    columns |= {name: facts[name] for name in facts.column_names if name.startswith(FIELD)}
    return pa.table(columns).filter(facts["good"])


def build_index(rows: list[pa.Table], labelled: bool = True) -> Index:
    """Keeps one row for each video: that of a segment file if there is one, else test, else validate, else train."""
    table = pa.concat_tables(rows)
    hashes, split = table["hash"].to_numpy(), table["split"].to_numpy()
    order = np.lexsort((-table["rank"].to_numpy(), hashes))
    wins = np.ones(len(order), bool)
    wins[1:] = hashes[order[1:]] != hashes[order[:-1]]
    winner = order[wins][np.cumsum(wins) - 1]
    crossing = len(np.unique(winner[split[winner] != split[order]]))
    videos = table.take(np.sort(order[wins]))

    # Every copy's ratings count, in the split of the copy that is kept.
    winner_of = np.empty_like(order)
    winner_of[order] = winner
    segments, late = ratings_table(table, winner_of)
    repeats, unlabelled = (len(table) - len(videos), (pc.list_value_length(videos["labels"]).to_numpy() == 0).sum())
    notices = {
        f"{counted(repeats, 'duplicate')} of a video id left out": repeats,
        f"{counted(crossing, 'video')} found in more than one split, and kept in one": crossing,
        f"{counted(unlabelled, 'video')} with no labels": labelled and unlabelled,
        f"{counted(late, 'segment rating')} left out for starting past the last frame": late,
    }
    kept = videos.drop_columns(["rank", "ratings"])
    return Index(kept, segments, [notice for notice, count in notices.items() if count])


def require_splits(counts: dict[Split, int], data: DataConfig, needs: Sequence[Split] = SPLITS) -> None:
    for split in needs:
        if counts[split] == 0:
            found = ", ".join(f"{name} {count:,}" for name, count in counts.items())
            advice = (
                f"Its files ({', '.join(data.patterns[split])}) hold no video that another split does not take."
                if data.patterns[split]
                else f"Give it files with data.{split}, or raise data.{split}_fraction."
            )
            raise InputError(f"The {split} split is empty (videos: {found}). {advice}")
