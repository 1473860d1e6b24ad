"""Puts each video on one side, once, and builds the segment table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.config import Config
from filmgate.config.data import SPLITS, DataConfig, Role, Split
from filmgate.data.store.index import FIELD, Videos
from filmgate.runtime.console import counted
from filmgate.runtime.errors import InputError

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
    """The split that each video of a file asks for.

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
    """The index rows that one part asks for. `facts` are as an audit has admitted them."""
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
    """Of a video's copies, a segment file's wins, then test before validate before train."""
    table = pa.concat_tables(rows)
    hashes, split = table["hash"].to_numpy(), table["split"].to_numpy()
    order = np.lexsort((-table["rank"].to_numpy(), hashes))
    wins = np.ones(len(order), bool)
    wins[1:] = hashes[order[1:]] != hashes[order[:-1]]
    winner = order[wins][np.cumsum(wins) - 1]
    crossing = len(np.unique(winner[split[winner] != split[order]]))
    videos = table.take(np.sort(order[wins]))

    # Every copy's ratings count, on the side of the copy that is kept.
    winner_of = np.empty_like(order)
    winner_of[order] = winner
    segments, late = _segment_table(table, winner_of)
    repeats, unlabelled = (
        len(table) - len(videos),
        (pc.list_value_length(videos["labels"]).to_numpy() == 0).sum(),
    )
    notices = {
        f"{counted(repeats, 'duplicate')} of a video id left out": repeats,
        f"{counted(crossing, 'video')} found in more than one split, and kept in one": crossing,
        f"{counted(unlabelled, 'video')} with no labels": labelled and unlabelled,
        f"{counted(late, 'segment rating')} left out for starting past the last frame": late,
    }
    kept = videos.drop_columns(["rank", "ratings"])
    return Index(kept, segments, [notice for notice, count in notices.items() if count])


def _segment_table(table: pa.Table, winner_of: np.ndarray) -> tuple[pa.Table, int]:
    owner = winner_of[pc.list_parent_indices(table["ratings"]).to_numpy()]
    ratings = pa.Table.from_struct_array(pc.list_flatten(table["ratings"]).combine_chunks())
    room = table["frames"].to_numpy()[owner] - ratings["start"].to_numpy()
    columns = {
        "hash": table["hash"].take(owner),
        "split": table["split"].take(owner),
        "start": ratings["start"],
        "length": np.minimum(ratings["length"].to_numpy(), room),
        "label": ratings["label"],
        "score": ratings["score"],
    }
    keys = ["hash", "split", "start", "length", "label"]
    segments = pa.table(columns).filter(room > 0).group_by(keys, use_threads=False).aggregate([("score", "first")])
    ordered = segments.rename_columns({"score_first": "score"}).sort_by([(key, "ascending") for key in keys])
    return ordered, int((room <= 0).sum())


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


def require_ratings(counts: dict[Split, int], config: Config) -> None:
    uses: dict[Split, str | None] = {
        "train": "train.segment_epochs" if config.train.segment_epochs else None,
        "test": "a segment metric in the gate" if config.rules.needs_segments else None,
    }
    for split, use in uses.items():
        if use and not counts[split]:
            raise InputError(
                f"The {split} split has no segment ratings, which {use} needs. Give some in data.segments."
            )
