"""From every listed copy of each video to the index: one row a video, in one split, with the segment table."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.base.console import counted
from filmgate.components.preprocess.groups import Grouping
from filmgate.components.preprocess.knowledge import exclusive_classes, with_exclusion
from filmgate.components.preprocess.moments import are_timed, cut_recordings, with_times
from filmgate.components.preprocess.placing import Placing, largest, place
from filmgate.components.preprocess.sides import TEST
from filmgate.config import LABELS, SPLITS, Config, Split
from filmgate.data.field_types import present
from filmgate.data.store import EVENTS, FIELD, Videos
from filmgate.data.store.index import TIMING
from filmgate.data.video import MIDDLE_BITS
from filmgate.registry.documents import Shares
from filmgate.registry.ledger import Ledger

_STATEMENTS = ("labels", "absent", "moments", "questions")
"""The columns of lists that say what classes a video has."""
_STORED = ("hash", "split", "group", "part", "row", "first", "frames", "labels")


@dataclass(frozen=True)
class Index:
    """A dataset's tables, before they are written."""

    videos: pa.Table
    segments: pa.Table
    unsorted_names: pa.Table
    copies: pa.Table
    """The rows that it was built from, each with its `split` and the `group_name`."""
    unlabelled: pa.Table
    """The videos that are left out because nothing is known of them."""
    notices: list[str]
    shares: Shares
    ledger: Ledger
    """What its videos add to the project's."""
    grouping: Grouping
    groups: int
    """How many there are, or 0 if nothing states a source."""
    exclusive: list[int]
    timed: bool
    """Whether the labels have times, so that the model is to find moments."""

    @property
    def names(self) -> pa.Table:
        """The table of names, by rising hash. Sorting copies it, and only a run needs it."""
        return self.unsorted_names.sort_by("hash")

    def split(self, split: int) -> Videos:
        """The videos of one split, by its place in `SPLITS`."""
        return Videos.of(self.videos.filter(pc.equal(self.videos["split"], split)))

    def count(self, table: pa.Table, weights: np.ndarray | None = None) -> dict[Split, int]:
        """How many rows of one of its tables each split has, or the sum of their weights."""
        totals = np.bincount(table["split"].to_numpy(), weights, minlength=len(SPLITS))
        return {split: int(total) for split, total in zip(SPLITS, totals, strict=True)}


def build_index(
    copies: pa.Table,
    config: Config,
    grouping: Grouping,
    recorded: Shares | None,
    ledger: Ledger,
    stated_classes: set[int],
    has_frames: bool,
    keeps_unlabelled: bool,
) -> Index:
    """Keeps one row for each video: that of a segment file if there is one, else test, else validate, else train.

    `copies` are the rows that `Admission` gives, with their `unchecked` classes. `stated_classes` are those that the
    data's own labels have.
    """
    hashes = _told_apart(copies["hash"].to_numpy(), copies["strong_hash"].to_numpy())
    copies = _with_column(copies, "hash", hashes)
    video_of = np.unique(hashes, return_inverse=True)[1]
    says_something = copies["complete"].to_numpy() | _has_value(copies["labels"]) | _has_value(copies["absent"])
    timed = has_frames and config.may_find_moments and are_timed(copies)
    if timed:
        says_something |= _has_value(copies["moments"])
    is_labelled = largest(says_something, video_of)
    is_used = np.ones(len(copies), bool) if keeps_unlabelled else is_labelled

    group_names = grouping.names
    if (timed or config.data.unlabelled) and group_names is None:
        group_names = pa.repeat("", len(copies))  # each video is a group, so that few of them are dealt out
    placing = place(copies, group_names, is_used, config.data, recorded, ledger)
    copies = copies.append_column("split", [placing.splits])
    if grouping.names is not None:
        copies = copies.append_column("group", [placing.groups]).append_column("group_name", grouping.names)

    chooser = _CopyChooser(video_of, placing.ranks)
    by_content = bool(copies["by_content"].to_numpy().any())
    videos = _with_rated_labels(chooser.merged(copies, all_labels=by_content))
    kept_rows = np.sort(chooser.best())
    # Every copy's ratings count, in the split of the copy that is kept.
    segments, late_ratings = _segment_table(copies, chooser.best()[video_of])
    exclusive = []
    if LABELS in config.outputs and not timed:
        is_learnt_from = is_labelled[kept_rows] & (placing.splits[kept_rows] != TEST)
        exclusive = exclusive_classes(videos.select(["labels"]).filter(is_learnt_from), stated_classes)
        videos = with_exclusion(videos, exclusive)

    notices = []
    if len(videos) < len(copies):
        noun = "video" if by_content else "video id"
        notices.append(f"{counted(len(copies) - len(videos), 'duplicate')} of a {noun} left out")
    notices += _placing_notices(placing, video_of, kept_rows, grouping, hashes)
    if LABELS in config.outputs:
        notices += _label_notices(videos, is_labelled[kept_rows])
    if late_ratings:
        notices.append(f"{counted(late_ratings, 'segment rating')} left out for starting past the last frame")

    used = videos if is_used.all() else videos.filter(is_used[kept_rows])
    added_to_ledger = placing.ledger
    groups = 0 if grouping.names is None else len(np.unique(placing.groups))
    if timed:
        used, recordings_cut, cuts = cut_recordings(with_times(used), config.data, ledger)
        added_to_ledger = replace(added_to_ledger.with_added(cuts), starts_over=added_to_ledger.starts_over)
        if grouping.names is None:
            groups = len(used)
            grouping = Grouping(None, "stretches of time" if recordings_cut else "the recordings themselves")
        if recordings_cut:
            notices.append(
                f"{counted(recordings_cut, 'recording')} cut into stretches of time for the splits, since there were "
                "too few to hold whole ones out. That is a weaker test than one on new recordings"
            )
    return Index(
        videos=_stored_columns(used, timed),
        segments=segments,
        unsorted_names=used.select(["hash", "id", "path", "clip"]),
        copies=copies,
        unlabelled=videos.filter(~is_used[kept_rows]),
        notices=notices,
        shares=placing.shares,
        ledger=added_to_ledger,
        grouping=grouping,
        groups=groups,
        exclusive=exclusive,
        timed=timed,
    )


def _placing_notices(
    placing: Placing, video_of: np.ndarray, kept_rows: np.ndarray, grouping: Grouping, hashes: np.ndarray
) -> list[str]:
    notices = []
    moved = len(np.unique(video_of[placing.is_moved]))
    if moved and grouping.origin:
        notices.append(f"{counted(moved, 'video')} moved to the split of their group")
    elif moved:
        notices.append(f"{counted(moved, 'video')} found in more than one split, and kept in one")
    if placing.ledger.starts_over:
        notices.append("The videos' groups cut across their earlier sides, so the sides were dealt again")
    if placing.near_copies:
        notices.append(f"{counted(placing.near_copies, 'new video')} taken for near copies, and kept on one side")
    ungrouped = np.sum(placing.groups[kept_rows] == hashes[kept_rows])
    if grouping.origin and ungrouped:
        notices.append(f"{counted(ungrouped, 'video')} with no source in {grouping.origin}, each a group of its own")
    if grouping.notice:
        notices.append(grouping.notice)
    return notices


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

        With `all_labels`, a video has the labels and the answers of every copy.
        """
        best = self.best()
        if len(best) == len(copies):
            return copies
        in_order = np.argsort(best)
        videos = copies.take(best[in_order])
        for name in copies.column_names:
            if name in (*_STATEMENTS, "complete") or name.startswith((FIELD, EVENTS)):
                has_value = pc.is_valid(copies[name]) if name.startswith(EVENTS) else _has_value(copies[name])
                videos = _with_column(videos, name, copies[name].take(self.best(np.asarray(has_value))[in_order]))
        for name in _STATEMENTS if all_labels else ():
            videos = _with_column(videos, name, self._items_of_all(copies[name]).take(in_order))
        return videos

    def _items_of_all(self, lists: pa.ChunkedArray) -> pa.ListArray:
        """For each video, the distinct items of its copies' lists, in order."""
        items = pc.list_flatten(lists).combine_chunks()
        are_records = pa.types.is_struct(items.type)
        table = pa.Table.from_struct_array(items) if are_records else pa.table({"item": items})
        table = table.add_column(0, "video", [self._video_of[pc.list_parent_indices(lists).to_numpy()]])
        keys = table.column_names
        table = table.append_column("place", [np.arange(len(table))])
        distinct = table.group_by(keys).aggregate([("place", "min")]).sort_by([(key, "ascending") for key in keys])
        offsets = np.searchsorted(distinct["video"].to_numpy(), np.arange(self._video_of.max() + 2))
        return pa.ListArray.from_arrays(offsets, items.take(distinct["place_min"].to_numpy()), lists.type)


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


def _stored_columns(videos: pa.Table, timed: bool) -> pa.Table:
    """Those that training and evaluation read. Where every pair is known, nothing need say so."""
    names = [name for name in videos.column_names if name in _STORED or name.startswith((FIELD, EVENTS))]
    if not videos["complete"].to_numpy().all() or _has_value(videos["unchecked"]).any():
        names += ["complete", "unchecked", "absent"]
    if timed:
        names += ["moments", *TIMING]
    if "questions" in videos.column_names and _has_value(videos["questions"]).any():
        names.append("questions")
    return videos.select(names)
