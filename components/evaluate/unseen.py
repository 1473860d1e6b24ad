"""Chooses the test videos on which two models are compared."""

from dataclasses import replace

import numpy as np

from filmgate.base.console import counted, say
from filmgate.data import BUCKETS
from filmgate.data.store import DatasetReader, Videos
from filmgate.metrics.resampling import RISK
from filmgate.registry import StoredModel
from filmgate.registry.attempts import fewest_groups

LEAST_UNSEEN = 0.25
"""A champion that has seen all but this share of the test groups is scored on them all."""


def choose_test_videos(
    data: DatasetReader, candidate: StoredModel, champion: StoredModel | None, most: int
) -> tuple[Videos, str]:
    """At most so many test videos that neither model has seen, and a sentence if the champion has seen some of them.

    That is where it has seen too many to leave out, as when it was trained before the videos had groups. They flatter
    it, so a candidate that is better on them is better.
    """
    test = data.videos("test")
    videos = test[_is_unseen(test, candidate)]
    leak = ""
    if champion:
        by_neither = videos[_is_unseen(videos, champion)]
        groups = len(np.unique(videos.group))
        unseen = len(np.unique(by_neither.group))
        if unseen < groups * LEAST_UNSEEN or unseen < fewest_groups(RISK) <= groups:
            noun = "test videos" if test.groups is None else "test groups"
            leak = f"The champion was trained on {groups - unseen:,} of the {groups:,} {noun}, which flatters it."
        else:
            videos = by_neither

    models = counted(2 if champion else 1, "model")
    message = f"Evaluate: scoring {models} on {counted(min(len(videos), most), 'test video')}"
    if len(videos) < len(test):
        message += f", leaving out {len(test) - len(videos):,} that a model has seen"
    say(message)
    return _one_group_a_bucket(videos.sample(most)), leak


def _is_unseen(videos: Videos, model: StoredModel) -> np.ndarray:
    """A video also counts as seen when another of its group was, even by a model that knew of no groups."""
    seen = model.seen()  # hashes of videos and of groups
    groups_of_seen_videos = videos.group[np.isin(videos.hash, seen)]
    return ~np.isin(videos.group, np.concatenate([seen, groups_of_seen_videos]))


def _one_group_a_bucket(videos: Videos) -> Videos:
    """Numbers the groups from 0, if the buckets suffice. Two in one bucket would count as one in the paired test."""
    groups, numbers = np.unique(videos.group, return_inverse=True)
    return replace(videos, groups=numbers.astype(np.uint64)) if len(groups) <= BUCKETS else videos
