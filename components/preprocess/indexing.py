"""From every listed copy of each video to the index: one row a video, in one split, with the segment table."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.base.console import counted
from filmgate.components.preprocess.sides import RATED, TRAIN, assign_splits, choose_shares
from filmgate.config import SPLITS, DataConfig, Split
from filmgate.data.field_types import present
from filmgate.data.store import EVENTS, FIELD, Videos
from filmgate.data.video import MIDDLE_BITS, id_hash
from filmgate.registry.documents import Shares

GROUP = "_group"
"""The field that `data.group_key` is read into. No declared field can have this name."""
_STORED = ("hash", "split", "group", "part", "row", "first", "frames", "labels")


@dataclass(frozen=True)
class Index:
    """A dataset's tables, before they are written."""

    videos: pa.Table
    segments: pa.Table
    names: pa.Table
    copies: pa.Table
    """The rows that it was built from, each with its `split`."""
    unlabelled: pa.Table
    """The videos that are left out because nothing is known of them."""
    notices: list[str]
    shares: Shares

    def split(self, split: int) -> Videos:
        """The videos of one split, by its place in `SPLITS`."""
        return Videos.of(self.videos.filter(pc.equal(self.videos["split"], split)))

    def count(self, table: pa.Table, weights: np.ndarray | None = None) -> dict[Split, int]:
        """How many rows of one of its tables each split has, or the sum of their weights."""
        totals = np.bincount(table["split"].to_numpy(), weights, minlength=len(SPLITS))
        return {split: int(total) for split, total in zip(SPLITS, totals, strict=True)}


def build_index(
    copies: pa.Table, data: DataConfig, recorded: Shares | None, labelled: bool = True, labels_only: bool = False
) -> Index:
    """Keeps one row for each video: that of a segment file if there is one, else test, else validate, else train.

    `copies` are the rows that `Admission` gives. A group goes where the first of its videos would in that order.
    `labelled` says that the model has a label head, and `labels_only` that it has no use for an unlabelled video.
    """
    hashes = _told_apart(copies["hash"].to_numpy(), copies["strong_hash"].to_numpy())
    copies = _with_column(copies, "hash", hashes)
    _, firsts, video_of = np.unique(hashes, return_index=True, return_inverse=True)
    roles = copies["role"].to_numpy()
    says_something = copies["complete"].to_numpy() | _has_value(copies["labels"]) | _has_value(copies["absent"])
    is_labelled = _largest(says_something, video_of)
    is_used = is_labelled if labels_only else np.ones(len(copies), bool)

    stated_groups = _largest(_group_hashes(copies), video_of) if data.group_key else np.zeros_like(hashes)
    groups = np.where(stated_groups > 0, stated_groups, hashes)
    may_be_held_out = np.isin(roles, (TRAIN, RATED)) & is_used
    shares = choose_shares(groups[firsts][may_be_held_out[firsts]], data, recorded)
    asked = assign_splits(groups, roles, data, shares)
    ranks = asked + np.int8(len(SPLITS)) * (roles == RATED)
    together = np.unique(groups, return_inverse=True)[1] if data.group_key else video_of
    splits = (_largest(ranks, together) % len(SPLITS)).astype(np.int8)
    copies = copies.append_column("split", [splits])
    if data.group_key:
        copies = copies.append_column("group", [groups])

    chooser = _CopyChooser(video_of, ranks)
    by_content = bool(copies["by_content"].to_numpy().any())
    videos = _with_rated_labels(chooser.merged(copies, all_labels=by_content))
    # Every copy's ratings count, in the split of the copy that is kept.
    segments, late_ratings = _segment_table(copies, chooser.best()[video_of])
    kept_rows = np.sort(chooser.best())

    notices = []
    if len(videos) < len(copies):
        noun = "video" if by_content else "video id"
        notices.append(f"{counted(len(copies) - len(videos), 'duplicate')} of a {noun} left out")
    moved = len(np.unique(video_of[asked != splits]))
    if moved:
        fate = (
            "moved to the split of their group" if data.group_key else "found in more than one split, and kept in one"
        )
        notices.append(f"{counted(moved, 'video')} {fate}")
    if labelled:
        notices += _label_notices(videos, is_labelled[kept_rows])
    ungrouped = np.sum(stated_groups[firsts] == 0)
    if data.group_key and ungrouped:
        notices.append(f"{counted(ungrouped, 'video')} with no {data.group_key}, each a group of its own")
    if late_ratings:
        notices.append(f"{counted(late_ratings, 'segment rating')} left out for starting past the last frame")

    used = videos.filter(is_used[kept_rows])
    names = used.select(["hash", "id", "clip"]).sort_by("hash")
    return Index(_stored_columns(used), segments, names, copies, videos.filter(~is_used[kept_rows]), notices, shares)


class _CopyChooser:
    """Chooses among the copies of each video. `video_of` and `ranks` have an item for each copy."""

    def __init__(self, video_of: np.ndarray, ranks: np.ndarray) -> None:
        self._video_of = video_of
        self._ranks = ranks

    def best(self, preferred: np.ndarray | bool = True) -> np.ndarray:
        """For each video, the row of its copy with the highest rank, among the `preferred` ones if it has any."""
        order = np.lexsort((-self._ranks, ~np.broadcast_to(preferred, self._ranks.shape), self._video_of))
        return order[np.flatnonzero(np.diff(self._video_of[order], prepend=-1))]

    def merged(self, copies: pa.Table, all_labels: bool) -> pa.Table:
        """The best copies, in their order. What one lacks, such as a segment file's labels, comes from another.

        With `all_labels`, a video has the labels of every copy.
        """
        best = self.best()
        if len(best) == len(copies):
            return copies
        in_order = np.argsort(best)
        videos = copies.take(best[in_order])
        for name in copies.column_names:
            if name in ("labels", "absent", "complete") or name.startswith((FIELD, EVENTS)):
                has_value = pc.is_valid(copies[name]) if name.startswith(EVENTS) else _has_value(copies[name])
                videos = _with_column(videos, name, copies[name].take(self.best(np.asarray(has_value))[in_order]))
        if all_labels:
            videos = _with_column(videos, "labels", self._labels_of_all(copies["labels"]).take(in_order))
        return videos

    def _labels_of_all(self, labels: pa.ChunkedArray) -> pa.ListArray:
        owners = self._video_of[pc.list_parent_indices(labels).to_numpy()]
        owners, classes = np.unique(np.stack([owners, pc.list_flatten(labels).to_numpy()]), axis=1)
        offsets = np.searchsorted(owners, np.arange(self._video_of.max() + 2))
        return pa.ListArray.from_arrays(offsets, classes, labels.type)


def _told_apart(hashes: np.ndarray, strong_hashes: np.ndarray) -> np.ndarray:
    """The hashes, where different videos with one checksum or one path each get their own, on the same side.

    A strong hash is 0 where the id alone says which video it is.
    """
    known = strong_hashes != 0
    distinct_videos = np.unique(np.stack([hashes[known], strong_hashes[known]]), axis=1)
    values, counts = np.unique(distinct_videos[0], return_counts=True)
    is_shared = known & np.isin(hashes, values[counts > 1])
    middle = np.uint64(MIDDLE_BITS)
    return np.where(is_shared, hashes & ~middle | strong_hashes & middle, hashes)


def _largest(values: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """For each row, the largest value among the rows with the same number in `sets`."""
    largest = np.zeros(len(values), values.dtype)
    np.maximum.at(largest, sets, values)
    return largest[sets]


def _group_hashes(copies: pa.Table) -> np.ndarray:
    """0 for a video with no group."""
    names = copies[FIELD + GROUP].combine_chunks().dictionary_encode()
    hashes = [id_hash(f"group:{name}") if name else 0 for name in names.dictionary.to_pylist()]
    return np.array(hashes, np.uint64)[names.indices.to_numpy()]


def _has_value(column: pa.ChunkedArray) -> np.ndarray:
    """Whether each item is a list that is not empty, is true, or is no gap."""
    if pa.types.is_list(column.type):
        return pc.list_value_length(column).to_numpy() > 0
    return column.to_numpy() if pa.types.is_boolean(column.type) else present(column.to_numpy())


def _with_column(table: pa.Table, name: str, values: object) -> pa.Table:
    return table.set_column(
        table.column_names.index(name), name, [values] if isinstance(values, np.ndarray) else values
    )


def _with_rated_labels(videos: pa.Table) -> pa.Table:
    """A video that has ratings and no labels has at least the classes that were rated present."""
    bare = np.flatnonzero(~_has_value(videos["labels"]) & _has_value(videos["ratings"]))
    if not len(bare):
        return videos
    rated = []
    for ratings in videos["ratings"].take(bare).to_pylist():
        rated.append(sorted({rating["label"] for rating in ratings if rating["score"] > 0.5}))
    both = pa.chunked_array([*videos["labels"].chunks, pa.array(rated, videos["labels"].type)])
    rows = np.arange(len(videos))
    rows[bare] = len(videos) + np.arange(len(bare))
    return _with_column(videos, "labels", both.take(rows))


def _segment_table(copies: pa.Table, kept_row_of: np.ndarray) -> tuple[pa.Table, int]:
    """The ratings of all the copies, each once, and how many start past the last frame.

    `kept_row_of` gives, for each copy, the row of the one that is kept of the same video.
    """
    owners = kept_row_of[pc.list_parent_indices(copies["ratings"]).to_numpy()]
    ratings = pa.Table.from_struct_array(pc.list_flatten(copies["ratings"]).combine_chunks())
    frames_left = copies["frames"].to_numpy()[owners] - ratings["start"].to_numpy()
    columns = {
        "hash": copies["hash"].take(owners),
        "split": copies["split"].take(owners),
        "start": ratings["start"],
        "length": np.minimum(ratings["length"].to_numpy(), frames_left),
        "label": ratings["label"],
        "score": ratings["score"],
    }
    keys = ["hash", "split", "start", "length", "label"]
    inside = pa.table(columns).filter(frames_left > 0)
    distinct = inside.group_by(keys, use_threads=False).aggregate([("score", "first")])
    ordered = distinct.rename_columns({"score_first": "score"}).sort_by([(key, "ascending") for key in keys])
    return ordered, int((frames_left <= 0).sum())


def _label_notices(videos: pa.Table, is_labelled: np.ndarray) -> list[str]:
    notices = []
    with_none = np.sum(videos["complete"].to_numpy() & ~_has_value(videos["labels"]))
    if with_none:
        notices.append(f"{counted(with_none, 'video')} with no labels")
    if not is_labelled.all():
        count = counted(np.sum(~is_labelled), "video")
        notices.append(f"{count} not labelled, and so not learnt from or scored. For none of the classes, write -")
    return notices


def _stored_columns(videos: pa.Table) -> pa.Table:
    """Those that training and evaluation read. Where all labels are complete, nothing need say so."""
    names = [name for name in videos.column_names if name in _STORED or name.startswith((FIELD, EVENTS))]
    if not videos["complete"].to_numpy().all():
        names += ["complete", "absent"]
    return videos.select(names)
