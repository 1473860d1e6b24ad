"""Which split a video is in. That follows from its hash and the role of its file, and never from its labels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from filmgate.base.console import counted
from filmgate.base.errors import InputError
from filmgate.config import SPLITS, DataConfig, Role, Split
from filmgate.config.data import USUAL_SHARE
from filmgate.config.schema import Config
from filmgate.data.store import Videos
from filmgate.metrics.resampling import RISK
from filmgate.registry.attempts import fewest_groups
from filmgate.registry.documents import Shares

ROLES: tuple[Role, ...] = (*SPLITS, "segments")
TRAIN, VALIDATE, TEST, RATED = range(len(ROLES))


class _Target(NamedTuple):
    """For a new project: the videos that a split should have, and the largest share that it may take to get them."""

    videos: int
    usual_most: float
    most: float
    """Where large groups call for it."""


_TARGETS = {TEST: _Target(150, 0.25, 0.35), VALIDATE: _Target(50, 0.1, 0.25)}


def assign_splits(hashes: np.ndarray, roles: np.ndarray | int, data: DataConfig, shares: Shares) -> np.ndarray:
    """The split of each video, from its hash and its file's role.

    Test takes the lowest hashes and validate the highest, so resizing one never moves the other.
    """
    places = hashes / 2.0**64
    roles = np.broadcast_to(roles, hashes.shape)
    splits = np.where(roles == RATED, TRAIN, roles).astype(np.int8)
    splits[_may_be_held_out(roles, bool(data.validation)) & (places >= 1 - shares.validate_fraction)] = VALIDATE
    splits[_may_be_held_out(roles, bool(data.test)) & (places < shares.test_fraction)] = TEST
    return splits


def _may_be_held_out(roles: np.ndarray, split_has_files: bool) -> np.ndarray:
    return roles == RATED if split_has_files else np.isin(roles, (TRAIN, RATED))


def choose_shares(hashes: np.ndarray, data: DataConfig, recorded: Shares | None) -> Shares:
    """The config's shares, or else the project's; or for a new project, shares that suit its training videos."""
    stated = {"validate_fraction": data.validate_fraction, "test_fraction": data.test_fraction}
    given = {name: share for name, share in stated.items() if share is not None}
    if recorded:
        return recorded.model_copy(update=given)
    places = hashes / 2.0**64
    room = (0.9 - sum(given.values())) / 2
    chosen = {
        "validate_fraction": USUAL_SHARE if data.validation else _share(1 - places, _TARGETS[VALIDATE], room),
        "test_fraction": USUAL_SHARE if data.test else _share(places, _TARGETS[TEST], room),
    }
    return Shares.model_validate(chosen | given)


def _share(places: np.ndarray, target: _Target, room: float) -> float:
    """In whole percent. It grows until the split really has most of its videos, as large groups may not allow."""
    percent = math.ceil(100 * target.videos / max(1, len(places)))
    percent = min(max(percent, 5), round(100 * target.usual_most))
    enough = 0.8 * min(target.videos, percent / 100 * len(places))
    while percent < round(100 * target.most) and np.sum(places < percent / 100) < enough:
        percent += 1
    return max(USUAL_SHARE, min(percent / 100, room))


def small_test_notice(test: Videos, config: Config) -> list[str]:
    """A sentence, if the gate could never tell two models apart on these videos."""
    groups = len(np.unique(test.group))
    needed = fewest_groups(RISK)
    if groups >= needed:
        return []
    size = counted(groups, "video" if test.groups is None else "group")
    videos = "new videos" if test.groups is None else "videos of new groups"
    advice = f"Add {videos} to data.test" if config.data.test else f"Add {videos}"
    return [f"The test split has {size}, and the gate needs {needed} to tell a good model from luck. {advice}."]


def require_splits(counts: dict[Split, int], data: DataConfig, needs: Sequence[Split] = SPLITS) -> None:
    """Refuses data of which any split that a run `needs` has no video."""
    for split in needs:
        if counts[split]:
            continue
        if data.patterns[split]:
            advice = f"Its files ({', '.join(data.patterns[split])}) hold no video that another split does not take."
        else:
            advice = f"Give it files with data.{split}, or raise data.{split}_fraction."
        sizes = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        raise InputError(f"The {split} split is empty (videos: {sizes}). {advice}")
