"""Works out which classes each video's labels are silent on, and which classes exclude each other."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def unchecked_classes(
    shards: np.ndarray, sources: Sequence[str], own: Mapping[str, set[int]], answered: set[int], open_list: set[str]
) -> pa.ListArray:
    """For each video, by its shard's number, the classes that its complete labels still say nothing of.

    `sources` has each shard's, and `own` the classes that each source states. One in `open_list` makes up its classes
    as it goes, and so knows of no others. Any other knows every class of the list, but those that are only `answered`.
    """
    stated = set().union(*own.values())
    if not stated:
        answered = set()  # then only an answer of `-` makes labels complete, and that is about every class
    by_shard = []
    for source in sources:
        known = own.get(source, set()) if source in open_list else stated
        by_shard.append(sorted((stated | answered) - known))
    return pa.array(by_shard, pa.list_(pa.int64())).take(shards)


def exclusive_classes(videos: pa.Table, stated: set[int]) -> list[int]:
    """The classes of which none of the videos has two, or no classes.

    They are those that the data's own labels have `stated`; a class that only answers add may go with any of them.
    Where there are only answers, every video must have exactly one, since few answers overlap by chance alone.
    """
    labels = pc.list_flatten(videos["labels"]).to_numpy()
    owners = pc.list_parent_indices(videos["labels"]).to_numpy()
    candidates = np.array(sorted(stated), np.int64) if stated else np.unique(labels)
    counts = np.bincount(owners[np.isin(labels, candidates)], minlength=len(videos))
    fewest = 0 if stated else 1
    if len(np.intersect1d(labels, candidates)) < 2 or counts.max() > 1 or counts.min() < fewest:
        return []
    return candidates.tolist()


def with_exclusion(videos: pa.Table, exclusive: Sequence[int]) -> pa.Table:
    """The videos, where one that has an exclusive class is known not to have the others."""
    has_unknowns = ~videos["complete"].to_numpy() | (pc.list_value_length(videos["unchecked"]).to_numpy() > 0)
    rows = np.flatnonzero(has_unknowns)
    if not (len(rows) and exclusive):
        return videos
    absent = videos["absent"].to_pylist()
    unchecked = videos["unchecked"].to_pylist()
    for row, labels in zip(rows.tolist(), videos["labels"].take(rows).to_pylist(), strict=True):
        if len(set(exclusive).intersection(labels)) == 1:
            unchecked[row] = sorted(set(unchecked[row]).difference(exclusive))
            if not videos["complete"][row].as_py():
                absent[row] = sorted({*absent[row], *exclusive}.difference(labels))
    for name, lists in (("absent", absent), ("unchecked", unchecked)):
        videos = videos.set_column(videos.column_names.index(name), name, pa.array(lists, pa.list_(pa.int64())))
    return videos
