"""Puts each video in exactly one split, and builds the segment table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.base.console import counted
from filmgate.base.errors import InputError
from filmgate.config import SPLITS, DataConfig, Role, Split
from filmgate.config.data import USUAL_SHARE
from filmgate.config.gate import MIN_GROUPS
from filmgate.config.schema import Config
from filmgate.data.field_types import present
from filmgate.data.store import FIELD, Videos, ratings_table
from filmgate.data.video import MIDDLE_BITS, id_hash
from filmgate.registry.documents import Shares

TRAIN, VALIDATE, TEST, RATED = range(4)
ROLES: tuple[Role, ...] = (*SPLITS, "segments")
GROUP = "_group"
"""The field that `data.group_key` is read into. No declared field can have this name."""


class _Target(NamedTuple):
    """For a new project: the videos that a split should have, and the most that it may take to get them."""

    videos: int
    usual_most: float
    most: float


_TARGETS = {TEST: _Target(150, 0.25, 0.35), VALIDATE: _Target(50, 0.1, 0.25)}


@dataclass(frozen=True)
class Index:
    videos: pa.Table
    segments: pa.Table
    notices: list[str]
    shares: Shares

    def split(self, split: int) -> Videos:
        return Videos.of(self.videos.filter(pc.equal(self.videos["split"], split)))

    def count(self, table: pa.Table, weights: np.ndarray | None = None) -> dict[Split, int]:
        totals = np.bincount(table["split"].to_numpy(), weights, minlength=len(SPLITS))
        return {split: int(total) for split, total in zip(SPLITS, totals, strict=True)}


def assign_splits(hashes: np.ndarray, roles: np.ndarray | int, data: DataConfig, shares: Shares) -> np.ndarray:
    """The split of each video, from its hash and its file's role.

    Test takes the lowest hashes and validate the highest, so resizing one never moves the other.
    """
    place, roles = hashes / 2.0**64, np.broadcast_to(roles, hashes.shape)
    split = np.where(roles == RATED, TRAIN, roles).astype(np.int8)
    split[_is_carved(roles, bool(data.validation)) & (place >= 1 - shares.validate_fraction)] = VALIDATE
    split[_is_carved(roles, bool(data.test)) & (place < shares.test_fraction)] = TEST
    return split


def _is_carved(roles: np.ndarray, has_files: bool) -> np.ndarray:
    return (roles == RATED) | ((roles == TRAIN) & (not has_files))


def choose_shares(hashes: np.ndarray, data: DataConfig, recorded: Shares | None) -> Shares:
    """The config's shares, or else the project's; or for a new project, shares that suit its training videos."""
    given = {name: value for name in Shares.model_fields if (value := getattr(data, name, None)) is not None}
    place = hashes / 2.0**64
    room = 0.9 - sum(given.values())
    shares = recorded or Shares(
        validate_fraction=USUAL_SHARE if data.validation else _share(1 - place, _TARGETS[VALIDATE], room / 2),
        test_fraction=USUAL_SHARE if data.test else _share(place, _TARGETS[TEST], room / 2),
    )
    return shares.model_copy(update=given)


def _share(place: np.ndarray, target: _Target, room: float) -> float:
    """In whole percent. It grows until the split really has most of its videos, as large groups may not allow."""
    percent = min(max(math.ceil(100 * target.videos / max(1, len(place))), 5), round(100 * target.usual_most))
    enough = 0.8 * min(target.videos, percent / 100 * len(place))
    while percent < round(100 * target.most) and np.sum(place < percent / 100) < enough:
        percent += 1
    return max(USUAL_SHARE, min(percent / 100, room))


def index_rows(number: int, facts: pa.Table, role: Role) -> pa.Table:
    """The index rows of one part's good videos. `facts` come from the `DataValidator`."""
    frames = facts["frames"].to_numpy()
    columns = {
        "hash": facts["hash"],
        "role": np.full(len(facts), ROLES.index(role), np.int8),
        "part": np.full(len(facts), number, np.int32),
        "row": np.arange(len(facts), dtype=np.int32),
        "first": np.cumsum(frames, dtype=np.int64) - frames,
        "frames": frames,
        "labels": facts["labels"],
        "ratings": facts["ratings"],
        "peak": facts["peak"],
        "strong_hash": facts["strong_hash"],
    }
    columns |= {name: facts[name] for name in facts.column_names if name.startswith(FIELD)}
    return pa.table(columns).filter(facts["good"])


def build_index(
    table: pa.Table, data: DataConfig, recorded: Shares | None, labelled: bool = True, all_labels: bool = False
) -> Index:
    """Keeps one row for each video: that of a segment file if there is one, else test, else validate, else train.

    A group goes where the first of its videos would in that order. With `all_labels`, a video has those of every copy.
    """
    hashes = _told_apart(table["hash"].to_numpy(), table["strong_hash"].to_numpy())
    table = table.set_column(table.column_names.index("hash"), "hash", [hashes]).drop_columns("strong_hash")
    roles = table["role"].to_numpy()
    _, firsts, video = np.unique(hashes, return_index=True, return_inverse=True)
    named = _largest(_group_hashes(table), video) if data.group_key else np.zeros_like(hashes)
    groups = np.where(named > 0, named, hashes)
    shares = choose_shares(groups[firsts][np.isin(roles[firsts], (TRAIN, RATED))], data, recorded)
    asked = assign_splits(groups, roles, data, shares)
    rank = asked + np.int8(len(SPLITS)) * (roles == RATED)
    split = _largest(rank, np.unique(groups, return_inverse=True)[1] if data.group_key else video) % len(SPLITS)
    table = table.append_column("split", [split.astype(np.int8)])
    table = table.append_column("group", [groups]) if data.group_key else table

    def best_copies(has_value: np.ndarray | bool = True) -> np.ndarray:
        order = np.lexsort((-rank, ~np.broadcast_to(has_value, rank.shape), video))
        return order[np.searchsorted(video[order], np.arange(len(firsts)))]

    winners = best_copies()
    in_order = np.argsort(winners)
    videos = table.take(winners[in_order])
    # What the kept copy lacks, such as a segment file's labels, comes from another.
    for name in table.column_names if len(videos) < len(table) else ():
        if name == "labels" or name.startswith(FIELD):
            values = table[name].take(best_copies(_has_value(table[name]))[in_order])
            videos = videos.set_column(videos.column_names.index(name), name, values)
    if all_labels and len(videos) < len(table):
        merged = _merged_labels(table["labels"], video).take(video[winners[in_order]])
        videos = videos.set_column(videos.column_names.index("labels"), "labels", merged)
    videos = _with_rated_labels(videos)

    # Every copy's ratings count, in the split of the copy that is kept.
    segments, late = ratings_table(table, winners[video])
    moved, repeats = len(np.unique(video[asked != split])), len(table) - len(videos)
    unlabelled, ungrouped = np.sum(~_has_value(videos["labels"])), np.sum(named[firsts] == 0)
    moves = "moved to the split of their group" if data.group_key else "found in more than one split, and kept in one"
    notices = {
        f"{counted(repeats, 'duplicate')} of a video{'' if all_labels else ' id'} left out": repeats,
        f"{counted(moved, 'video')} {moves}": moved,
        f"{counted(unlabelled, 'video')} with no labels": labelled and unlabelled,
        f"{counted(ungrouped, 'video')} with no {data.group_key}, each a group of its own": data.group_key
        and ungrouped,
        f"{counted(late, 'segment rating')} left out for starting past the last frame": late,
    }
    kept = videos.drop_columns(["role", "ratings"])
    return Index(kept, segments, [notice for notice, count in notices.items() if count], shares)


def _told_apart(hashes: np.ndarray, strong_hashes: np.ndarray) -> np.ndarray:
    """The hashes, where different videos with one checksum or one path each get their own, on the same side.

    A strong hash is 0 where the id alone says which video it is.
    """
    known = strong_hashes != 0
    videos = np.unique(np.stack([hashes[known], strong_hashes[known]]), axis=1)
    values, counts = np.unique(videos[0], return_counts=True)
    is_shared = known & np.isin(hashes, values[counts > 1])
    middle = np.uint64(MIDDLE_BITS)
    return np.where(is_shared, hashes & ~middle | strong_hashes & middle, hashes)


def _largest(values: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """For each row, the largest value among the rows with the same number in `sets`."""
    largest = np.zeros(len(values), values.dtype)
    np.maximum.at(largest, sets, values)
    return largest[sets]


def _group_hashes(table: pa.Table) -> np.ndarray:
    """0 for a video with no group."""
    names = table[FIELD + GROUP].combine_chunks().dictionary_encode()
    hashes = [id_hash(f"group:{name}") if name else 0 for name in names.dictionary.to_pylist()]
    return np.array(hashes, np.uint64)[names.indices.to_numpy()]


def _has_value(column: pa.ChunkedArray) -> np.ndarray:
    return pc.list_value_length(column).to_numpy() > 0 if pa.types.is_list(column.type) else present(column.to_numpy())


def _merged_labels(labels: pa.ChunkedArray, video: np.ndarray) -> pa.ListArray:
    """The distinct labels of each video, where `video` has the number of each row's."""
    owners = video[pc.list_parent_indices(labels).to_numpy()]
    owners, values = np.unique(np.stack([owners, pc.list_flatten(labels).to_numpy()]), axis=1)
    return pa.ListArray.from_arrays(np.searchsorted(owners, np.arange(video.max() + 2)), values, labels.type)


def _with_rated_labels(videos: pa.Table) -> pa.Table:
    """A video that has ratings and no labels has at least the classes that were rated present."""
    bare = np.flatnonzero(~_has_value(videos["labels"]) & _has_value(videos["ratings"]))
    if not len(bare):
        return videos
    rated = [
        sorted({x["label"] for x in each if x["score"] > 0.5}) for each in videos["ratings"].take(bare).to_pylist()
    ]
    source = np.arange(len(videos))
    source[bare] = len(videos) + np.arange(len(bare))
    labels = pa.chunked_array([*videos["labels"].chunks, pa.array(rated, videos["labels"].type)]).take(source)
    return videos.set_column(videos.column_names.index("labels"), "labels", labels)


def small_test_notice(test: Videos, config: Config) -> list[str]:
    """A sentence, if the gate could never tell two models apart on these videos."""
    groups, needed = len(np.unique(test.group)), config.gate.min_videos
    if len(test) < needed:
        size, lower = f"{counted(len(test), 'video')}, under gate.min_videos ({needed:,})", ", or lower gate.min_videos"
    elif groups < MIN_GROUPS:
        size, lower = f"{counted(groups, 'group')}, under the {MIN_GROUPS} that the gate needs", ""
    else:
        return []
    more = "Add videos to data.test" if config.data.test else "Add videos, or raise data.test_fraction"
    return [f"The test split has {size}: a first model can be pushed, but no later one can replace it. {more}{lower}."]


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
